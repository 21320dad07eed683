/* Label files of one object a line, in fields that white space separates. */
#ifndef CP_FORMATS_TEXT_LINES_H
#define CP_FORMATS_TEXT_LINES_H

#include "formats/label_file.h"

typedef struct {
    char *rest;
    uint32_t number; /* of the last line that was given, from 1 */
} cp_lines;

/* Reads a file into `text`, as UTF-8. `rest` starts after any byte order mark. */
cp_status cp_lines_read(cp_lines *lines, const char *path, cp_buffer *text, cp_error *error);

/* The next line that is neither blank nor a # comment, without the spaces around it; NULL after the last. */
char *cp_next_line(cp_lines *lines);

/* Cuts the next field off a line; NULL after the last. */
char *cp_next_field(char **line);

/* NaN unless all of the text, but for spaces around it, is a finite number. The locale has no say. */
double cp_parse_number(const char *text);

/* Skips an object because one of its fields is no number, and names the likely cause. */
void cp_skip_for_number(cp_label_file *file, uint32_t number, const char *field);

#endif
