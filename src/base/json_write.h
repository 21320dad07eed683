/* Writes JSON into a buffer. Each call adds the comma that the text so far calls for. With a key it writes
 * a member, and with NULL an item. */
#ifndef CP_BASE_JSON_WRITE_H
#define CP_BASE_JSON_WRITE_H

#include "base/json_cursor.h"

/* `bracket` is '{' or '[', and '}' or ']'. */
void cp_put_open(cp_buffer *out, const char *key, char bracket);
void cp_put_close(cp_buffer *out, char bracket);

/* Bytes that are not UTF-8 are taken as Windows-1252. */
void cp_put_string(cp_buffer *out, const char *key, const char *text);
void cp_put_int(cp_buffer *out, const char *key, int64_t value);
void cp_put_bool(cp_buffer *out, const char *key, bool value);

/* Reads back as the same double or float; null if it is not finite. */
void cp_put_double(cp_buffer *out, const char *key, double value);
void cp_put_floats(cp_buffer *out, const char *key, const float *values, int count);
void cp_put_float(cp_buffer *out, const char *key, float value);

/* Rounded to three decimals, which is quick and enough for coordinates. */
void cp_put_fixed(cp_buffer *out, const char *key, double value);

/* Text that is JSON already. */
void cp_put_raw(cp_buffer *out, const char *key, const char *json);

/* A number as the cursor read it, in strict JSON: NaN and Infinity become null, and 007 becomes 7. */
void cp_put_number(cp_buffer *out, const char *key, cp_span number);

/* Copies a member from another document, as strict JSON in UTF-8. */
void cp_put_copy(cp_buffer *out, cp_span key, cp_span value);

#endif
