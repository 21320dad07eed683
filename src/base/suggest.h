/* Finds the known name nearest to a mistyped one. */
#ifndef CP_BASE_SUGGEST_H
#define CP_BASE_SUGGEST_H

typedef struct {
    const char *given;
    const char *nearest; /* NULL until a name is offered */
    int distance;
} cp_suggestion;

void cp_suggest(cp_suggestion *suggestion, const char *known);

#endif
