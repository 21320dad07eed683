#ifndef CP_BASE_FOLD_H
#define CP_BASE_FOLD_H

/* Rewrites UTF-8 in place, so that spellings which file systems and people take for the same become equal:
 * lower case, no accents, and a plain space for any other. macOS stores accents, the marks of kana and the
 * parts of Korean syllables as characters of their own (NFD), and those forms fold alike too. */
void cp_fold_text(char *text);

#endif
