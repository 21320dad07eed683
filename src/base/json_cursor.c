#include "base/json_cursor.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/text.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static void note_fault(cp_json *json, const char *expected)
{
    if (!json->fault_at) {
        json->fault_at = json->at;
        json->expected = expected;
    }
    json->at = "";
}

static bool take(cp_json *json, char wanted, const char *expected)
{
    if (cp_json_peek(json) != wanted) {
        note_fault(json, expected);
        return false;
    }
    json->at++;
    return true;
}

static bool take_word(cp_json *json, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(json->at, word, length) != 0)
        return false;
    json->at += length;
    return true;
}

static bool next_entry(cp_json *json, size_t index, const char brackets[2], const char *first,
                       const char *later)
{
    if (index == 0 && !take(json, brackets[0], first))
        return false;
    if (cp_json_peek(json) == brackets[1]) {
        json->at++;
        return false;
    }
    return index == 0 || take(json, ',', later);
}

bool cp_json_item(cp_json *json, size_t index)
{
    return next_entry(json, index, "[]", "a list", "',' or ']'");
}

/* The text between the quotes. */
static cp_span skip_string(cp_json *json, const char *expected)
{
    if (!take(json, '"', expected))
        return (cp_span){"", 0};
    const char *start = json->at, *c = start;
    for (;;) {
        c += strcspn(c, "\"\\\n");
        if (*c != '\\' || !c[1])
            break;
        c += 2;
    }
    json->at = c + (*c == '\\');
    if (*json->at != '"') {
        note_fault(json, "the closing '\"'");
        return (cp_span){"", 0};
    }
    json->at++;
    return (cp_span){start, (size_t)(c - start)};
}

bool cp_json_member(cp_json *json, size_t index, cp_span *key)
{
    if (!next_entry(json, index, "{}", "an object", "',' or '}'"))
        return false;
    *key = skip_string(json, "a name in double quotes");
    return take(json, ':', "':'");
}

/* strtod would follow the locale's decimal point, so it is given the digits without one. */
static double convert_exactly(const char *digits, const char *end, long exponent)
{
    char text[400];
    size_t length = 0;
    for (; digits < end; digits++) {
        if (*digits == '.' || (*digits == '0' && !length))
            continue;
        if (length < sizeof text - 24)
            text[length++] = *digits;
        else
            exponent++;
    }
    snprintf(text + length, sizeof text - length, "%se%ld", length ? "" : "0", exponent);
    return strtod(text, NULL);
}

/* mantissa / 10^places, if one division rounds it correctly. */
static bool divide_exactly(uint64_t mantissa, long places, double *value)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (places < 0 || places >= (long)CP_COUNT(powers))
        return false;
    if (mantissa >> DBL_MANT_DIG == 0) {
        *value = (double)(int64_t)mantissa / powers[places];
        return true;
    }
    /* Python writes 17 digits. Rounding twice is safe unless the quotient lies close to a tie. */
    long double quotient = (long double)mantissa / powers[places];
    *value = (double)quotient;
    return LDBL_MANT_DIG >= 64 && (double)(quotient * (1 - 0x1p-62L)) == (double)(quotient * (1 + 0x1p-62L));
}

static long read_exponent(cp_json *json)
{
    bool negative = *json->at == '-';
    json->at += negative || *json->at == '+';
    if (!is_digit(*json->at))
        note_fault(json, "the digits of an exponent");
    long exponent = 0;
    for (; is_digit(*json->at); json->at++)
        exponent = CP_MIN(exponent * 10 + (*json->at - '0'), 100000);
    return negative ? -exponent : exponent;
}

double cp_json_number(cp_json *json)
{
    bool negative = cp_json_peek(json) == '-';
    json->at += negative;
    const char *digits = json->at, *c = digits;
    if (!is_digit(*c)) {
        if (take_word(json, "Infinity"))
            return negative ? -INFINITY : INFINITY;
        if (!take_word(json, "NaN"))
            note_fault(json, "a number");
        return NAN;
    }
    uint64_t mantissa = 0;
    long exponent = 0;
    for (; is_digit(*c); c++)
        mantissa = mantissa * 10 + (uint64_t)(*c - '0');
    if (*c == '.')
        for (c++; is_digit(*c); c++, exponent--)
            mantissa = mantissa * 10 + (uint64_t)(*c - '0');
    json->at = c;
    if (*c == 'e' || *c == 'E') {
        json->at++;
        exponent += read_exponent(json);
    }
    double value;
    if (c - digits > 19 || !divide_exactly(mantissa, -exponent, &value))
        value = convert_exactly(digits, c, exponent);
    return negative ? -value : value;
}

/* -1 unless "\uXXXX" stands here. */
static long read_code_unit(const char *c)
{
    if (c[0] != '\\' || c[1] != 'u' || strspn(c + 2, "0123456789abcdefABCDEF") < 4)
        return -1;
    char digits[] = {c[2], c[3], c[4], c[5], 0};
    return strtol(digits, NULL, 16);
}

void cp_json_string(cp_json *json, cp_buffer *out)
{
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    cp_span span = skip_string(json, "a string");
    char *to = cp_buffer_reserve(out, span.length);
    if (!to)
        return;
    for (const char *c = span.start, *end = c + span.length; c < end;) {
        long code = read_code_unit(c);
        const char *escape = *c == '\\' ? strchr(escapes, c[1]) : NULL;
        if (code > 0) {
            c += 6;
            long low = code >> 10 == 0x36 ? read_code_unit(c) : -1;
            if (low > 0 && low >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
                c += 6;
            }
            to = cp_put_utf8(to, code);
        } else if (escape) {
            *to++ = meanings[escape - escapes];
            c += 2;
        } else {
            *to++ = *c++; /* a backslash that escapes nothing stays, as in a hand-typed Windows path */
        }
    }
    cp_buffer_cut(out, (size_t)(to - out->data));
}

static void skip_value(cp_json *json, int depth)
{
    char c = cp_json_peek(json);
    cp_span key;
    if (depth > CP_JSON_MAX_DEPTH)
        note_fault(json, "at most 200 levels of nesting");
    else if (c == '"')
        skip_string(json, "a string");
    else if (c == '[')
        for (size_t i = 0; cp_json_item(json, i); i++)
            skip_value(json, depth + 1);
    else if (c == '{')
        for (size_t i = 0; cp_json_member(json, i, &key); i++)
            skip_value(json, depth + 1);
    else if (cp_json_at_number(json))
        cp_json_number(json);
    else if (!take_word(json, "null") && !take_word(json, "true") && !take_word(json, "false"))
        note_fault(json, "a value");
}

cp_span cp_json_skip(cp_json *json)
{
    cp_json_peek(json);
    const char *start = json->at;
    skip_value(json, 0);
    return json->fault_at ? (cp_span){"", 0} : (cp_span){start, (size_t)(json->at - start)};
}

void cp_json_finish(cp_json *json, const char *end)
{
    cp_json_peek(json);
    if (json->at != end)
        note_fault(json, "the end of the file");
}

void cp_text_advance(cp_text_position *position, const char *from, const char *to)
{
    for (const char *newline; (newline = memchr(from, '\n', (size_t)(to - from))); from = newline + 1)
        *position = (cp_text_position){position->line + 1, 1};
    size_t characters = 0;
    for (; from < to; from++)
        characters += (*from & 0xc0) != 0x80;
    position->column += characters;
}

cp_status cp_json_begin(cp_json *json, const char *text, size_t length, const char *name, cp_error *error)
{
    *json = (cp_json){.at = text};
    take_word(json, "\xef\xbb\xbf");
    if (length >= 2 && (take_word(json, "\xff\xfe") || take_word(json, "\xfe\xff") || !text[0] != !text[1]))
        return cp_fail(error, CP_ERROR_DATA, "%s: the text is UTF-16 or UTF-32; save it as UTF-8", name);
    if (take_word(json, "\x1f\x8b") || take_word(json, "PK\3\4"))
        return cp_fail(error, CP_ERROR_DATA, "%s: a gzip or zip archive; unpack it first", name);
    return CP_OK;
}
