#include "base/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/numbers.h"

enum { LONGEST = 63, SHORTEST_PART = 3 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes, and swaps of two neighbours each count as one. */
static int edit_distance(const char *a, const char *b)
{
    int a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST);
    int edits[LONGEST + 1][LONGEST + 1] = {0}; /* between the first i letters of a and the first j of b */
    for (int i = 0; i <= LONGEST; i++)
        edits[i][0] = edits[0][i] = i;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int changed = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            edits[i][j] = CP_MIN(changed, CP_MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                edits[i][j] = CP_MIN(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[a_length][b_length];
}

void cp_suggest(cp_suggestion *suggestion, const char *known)
{
    /* The dashes of a flag say nothing about which is meant. */
    const char *typed = suggestion->given + strspn(suggestion->given, "-");
    const char *name = known + strspn(known, "-");
    size_t typed_length = strlen(typed), name_length = strlen(name);
    int edits = edit_distance(typed, name);
    bool is_typo = (size_t)edits <= CP_CLAMP(typed_length / 4, 1, 2) && (size_t)edits < typed_length;

    /* "Flip" is nearer to "RandomFlip" than to "Pad", but "PadIfNeeded" is no slip for "Pad". */
    bool is_part = typed_length >= SHORTEST_PART && strcasestr(name, typed);
    bool is_extended = 3 * name_length >= 2 * typed_length && strcasestr(typed, name);
    int distance = is_part || is_extended ? 2 * edits / 3 : 2 * edits;
    bool plausible = is_typo || is_part || is_extended;

    bool better = plausible == suggestion->plausible ? distance < suggestion->distance : plausible;
    if (!suggestion->nearest || better) {
        suggestion->nearest = known;
        suggestion->distance = distance;
        suggestion->plausible = plausible;
    }
}
