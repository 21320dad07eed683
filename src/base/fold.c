#include "base/fold.h"

#include "base/text.h"

/* Reads one character, or a question mark for a byte that begins none. */
static long take_character(const unsigned char **at)
{
    const unsigned char *c = *at;
    size_t length = *c >= 0x80 ? cp_utf8_length(c) : 1;
    *at += length ? length : 1;
    if (length < 2)
        return length ? *c : '?';
    long code = *c & 0x7f >> length;
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (c[i] & 0x3f);
    return code;
}

static long lower_case(long code)
{
    bool capital = (code >= 'A' && code <= 'Z') || (code >= 0xc0 && code <= 0xde && code != 0xd7) ||
                   (code >= 0x391 && code <= 0x3ab) || (code >= 0x410 && code <= 0x42f);
    if (capital)
        return code + 0x20;
    return code >= 0x400 && code <= 0x40f ? code + 0x50 : code;
}

static long without_accent(long code)
{
    /* The letter that each character decomposes to, or a dot. */
    static const char from_00c0[] =
        "aaaaaa.ceeeeiiii.nooooo..uuuuy..aaaaaa.ceeeeiiii.nooooo..uuuuy.yaaaaaaccccccccdd..eeeeeeeeeegggg"
        "gggghh..iiiiiiiii...jjkk.llllll....nnnnnn...oooooo..rrrrrrsssssssstttt..uuuuuuuuuuuuwwyyyzzzzzz."
        "................................oo.............uu............................aaiioouuuuuuuuuu.aa"
        "aa....ggkkoooo..j...gg..nnaa....aaaaeeeeiiiioooorrrruuuusstt";
    static const char from_1e00[] =
        "aabbbbbbccddddddddddeeeeeeeeeeffgghhhhhhhhhhiiiikkkkkkllllllllmmmmmmnnnnnnnnoooooooopppprrrrrrrr"
        "ssssssssssttttttttuuuuuuuuuuvvvvwwwwwwwwwwxxxxyyzzzzzzhtwy......aaaaaaaaaaaaaaaaaaaaaaaaeeeeeeee"
        "eeeeeeeeiiiioooooooooooooooooooooooouuuuuuuuuuuuuuyyyyyyyy";
    static const uint16_t greek_and_cyrillic[][2] = {
        {0x3ac, 0x3b1}, {0x3ad, 0x3b5}, {0x3ae, 0x3b7}, {0x3af, 0x3b9}, {0x3cc, 0x3bf}, {0x3cd, 0x3c5},
        {0x3ce, 0x3c9}, {0x439, 0x438}, {0x451, 0x435}, {0x457, 0x456}, {0x45e, 0x443}};
    char letter = '.';
    if (code >= 0xc0 && code - 0xc0 < (long)sizeof from_00c0 - 1)
        letter = from_00c0[code - 0xc0];
    if (code >= 0x1e00 && code - 0x1e00 < (long)sizeof from_1e00 - 1)
        letter = from_1e00[code - 0x1e00];
    if (letter != '.')
        return letter;
    for (size_t i = 0; code >= 0x3ac && i < CP_COUNT(greek_and_cyrillic); i++)
        if (code == greek_and_cyrillic[i][0])
            return greek_and_cyrillic[i][1];
    return code;
}

/* The one character that stands for `first` and `second` in Japanese or Korean, or 0. */
static long compose(long first, long second)
{
    enum { SYLLABLES = 0xac00, LEADS = 19, VOWELS = 21, TAILS = 28 };
    if (first >= 0x3041 && first <= 0x30fd && (second == 0x3099 || second == 0x309a))
        return first == 0x30a6 ? 0x30f4 : first + second - 0x3098;
    long lead = first - 0x1100, vowel = second - 0x1161, tail = second - 0x11a7, syllable = first - SYLLABLES;
    if (lead >= 0 && lead < LEADS && vowel >= 0 && vowel < VOWELS)
        return SYLLABLES + (lead * VOWELS + vowel) * TAILS;
    bool is_open = syllable >= 0 && syllable / TAILS / VOWELS < LEADS && syllable % TAILS == 0;
    return is_open && tail > 0 && tail < TAILS ? first + tail : 0;
}

static bool is_space(long code)
{
    return code <= ' ' || code == 0xa0 || (code >= 0x2000 && code <= 0x200f) || code == 0x202f ||
           code == 0x3000 || code == 0xfeff;
}

/* No character grows, so writing never overtakes reading. */
void cp_fold_text(char *text)
{
    char *to = text, *last_at = text;
    long last = 0;
    for (const unsigned char *from = (const unsigned char *)text; *from;) {
        long code = take_character(&from), composed = compose(last, code);
        if (code >= 0x300 && code <= 0x36f) /* an accent on its own */
            continue;
        if (composed)
            to = last_at;
        last = composed ? composed : is_space(code) ? ' ' : without_accent(lower_case(code));
        last_at = to;
        to = cp_put_utf8(to, last);
    }
    *to = 0;
}
