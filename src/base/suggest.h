/* Finds the known name nearest to a mistyped one. */
#ifndef CP_BASE_SUGGEST_H
#define CP_BASE_SUGGEST_H

#include <stdbool.h>

typedef struct {
    const char *given;
    const char *nearest; /* NULL until a name is offered */
    int distance;
    bool plausible; /* `given` could be a slip for `nearest`; ask "did you mean" only then */
} cp_suggestion;

void cp_suggest(cp_suggestion *suggestion, const char *known);

#endif
