#include "formats/text_lines.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define SPACES " \t\v\f\r\n"

cp_status cp_lines_read(cp_lines *lines, const char *path, cp_buffer *text, cp_error *error)
{
    cp_buffer_text(text, ""); /* so that an empty file has data too */
    CP_TRY(cp_read_text(path, 512 * CP_MIB, text, error));
    if (strlen(text->data) != text->length)
        return cp_fail(error, CP_ERROR_DATA, "%s: not text, but binary data; export it again", path);
    bool has_mark = strncmp(text->data, "\xef\xbb\xbf", 3) == 0;
    *lines = (cp_lines){.rest = text->data + (has_mark ? 3 : 0)};
    return CP_OK;
}

char *cp_next_line(cp_lines *lines)
{
    while (*lines->rest) {
        char *line = lines->rest;
        char *end = line + strcspn(line, "\r\n");
        lines->rest = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
        lines->number++;
        while (end > line && strchr(SPACES, end[-1]))
            end--;
        *end = 0;
        line += strspn(line, SPACES);
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

char *cp_next_field(char **line)
{
    char *field = *line + strspn(*line, SPACES);
    char *end = field + strcspn(field, SPACES);
    *line = end + (*end != 0);
    *end = 0;
    return *field ? field : NULL;
}

double cp_parse_number(const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a constant, which cannot fail */
    char *end;
    double value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end > text && !end[strspn(end, SPACES)] && isfinite(value) ? value : NAN;
}

void cp_skip_for_number(cp_label_file *file, uint32_t number, const char *field)
{
    if (strchr(field, ','))
        cp_label_file_skip(file, number, CP_PROBLEM_BAD_RECORD,
                           "write decimal points, and only spaces between numbers",
                           "\"%.40s\" has a decimal comma, or commas between numbers", field);
    else
        cp_label_file_skip(file, number, CP_PROBLEM_BAD_RECORD, "correct or remove it",
                           "\"%.40s\" is not a number", field);
}
