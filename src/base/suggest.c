#include "base/suggest.h"

#include <ctype.h>
#include <string.h>

#include "base/numbers.h"

enum { LONGEST = 63 };

static int edit_distance(const char *a, const char *b)
{
    int row[LONGEST + 1], a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST);
    for (int j = 0; j <= LONGEST; j++)
        row[j] = j;
    for (int i = 1; i <= a_length; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= b_length; j++) {
            int changed = diagonal + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = CP_MIN(changed, CP_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void cp_suggest(cp_suggestion *suggestion, const char *known)
{
    int distance = 2 * edit_distance(suggestion->given, known);
    /* "Flip" is nearer to "RandomFlip" than to "Pad". */
    if (strcasestr(known, suggestion->given) || strcasestr(suggestion->given, known))
        distance /= 3;
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = known;
        suggestion->distance = distance;
    }
}
