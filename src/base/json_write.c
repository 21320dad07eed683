#include "base/json_write.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

static void separate(cp_buffer *out)
{
    if (out->length && !strchr("{[:,\n", out->data[out->length - 1]))
        cp_buffer_add(out, ",", 1);
}

static void quote(cp_buffer *out, const char *text)
{
    cp_buffer_add(out, "\"", 1);
    const unsigned char *c = (const unsigned char *)text, *plain = c;
    while (*c) {
        size_t length = *c >= 0x80 ? cp_utf8_length(c) : *c >= ' ' && *c != '"' && *c != '\\' && *c != 0x7f;
        bool c1_control = length == 2 && *c == 0xc2 && c[1] < 0xa0; /* a terminal would obey it */
        if (length && !c1_control) {
            c += length;
            continue;
        }
        cp_buffer_add(out, plain, (size_t)(c - plain));
        if (c1_control)
            c++;
        long character = c1_control || *c < 0x80 ? *c : cp_windows_character(*c);
        out->failed |= character < 0;
        if (*c == '"' || *c == '\\')
            cp_buffer_printf(out, "\\%c", *c);
        else
            cp_buffer_printf(out, "\\u%04lx", character);
        plain = ++c;
    }
    cp_buffer_add(out, plain, (size_t)(c - plain));
    cp_buffer_add(out, "\"", 1);
}

static void begin(cp_buffer *out, const char *key)
{
    separate(out);
    if (key) {
        quote(out, key);
        cp_buffer_add(out, ":", 1);
    }
}

void cp_put_open(cp_buffer *out, const char *key, char bracket)
{
    begin(out, key);
    cp_buffer_add(out, &bracket, 1);
}

void cp_put_close(cp_buffer *out, char bracket)
{
    cp_buffer_add(out, &bracket, 1);
}

void cp_put_string(cp_buffer *out, const char *key, const char *text)
{
    begin(out, key);
    quote(out, text);
}

void cp_put_raw(cp_buffer *out, const char *key, const char *json)
{
    begin(out, key);
    cp_buffer_text(out, json);
}

void cp_put_bool(cp_buffer *out, const char *key, bool value)
{
    cp_put_raw(out, key, value ? "true" : "false");
}

/* units / 10^places, without trailing zeros. */
static void put_decimal(cp_buffer *out, const char *key, int64_t units, int places)
{
    char text[32], *c = text + sizeof text;
    uint64_t rest = units < 0 ? -(uint64_t)units : (uint64_t)units;
    for (; places && rest % 10 == 0; places--)
        rest /= 10;
    *--c = 0;
    do {
        *--c = (char)('0' + rest % 10);
        rest /= 10;
        if (--places == 0)
            *--c = '.';
    } while (rest || places >= 0);
    if (units < 0)
        *--c = '-';
    cp_put_raw(out, key, c);
}

void cp_put_int(cp_buffer *out, const char *key, int64_t value)
{
    put_decimal(out, key, value, 0);
}

void cp_put_fixed(cp_buffer *out, const char *key, double value)
{
    if (fabs(value) < 1e15)
        put_decimal(out, key, llround(value * 1000), 3);
    else
        cp_put_double(out, key, value);
}

static void put_shortest(cp_buffer *out, const char *key, double value, bool single)
{
    char text[40] = "null";
    for (int digits = single ? 7 : 15; isfinite(value) && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (single ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
            break;
    }
    char *comma = strchr(text, ','); /* the locale's decimal point */
    if (comma)
        *comma = '.';
    cp_put_raw(out, key, text);
}

void cp_put_double(cp_buffer *out, const char *key, double value)
{
    put_shortest(out, key, value, false);
}

void cp_put_float(cp_buffer *out, const char *key, float value)
{
    put_shortest(out, key, value, true);
}

static const char *pass_digits(const char *c)
{
    return c + strspn(c, "0123456789");
}

void cp_put_number(cp_buffer *out, const char *key, cp_span number)
{
    const char *first = number.start + (*number.start == '-'), *point = pass_digits(first);
    if (point == first || (*first == '0' && point > first + 1) ||
        (*point == '.' && pass_digits(point + 1) == point + 1)) {
        cp_put_double(out, key, cp_json_number(&(cp_json){.at = number.start}));
        return;
    }
    begin(out, key);
    cp_buffer_add(out, number.start, number.length);
}

/* `string` includes its quotes. The cursor passes over raw tabs, stray backslashes and other encodings. */
static void copy_string(cp_buffer *out, cp_span string)
{
    separate(out);
    bool plain = true;
    for (size_t i = 0; i < string.length && plain; i++)
        plain = string.start[i] >= ' ' && string.start[i] <= '~' && string.start[i] != '\\';
    if (plain) {
        cp_buffer_add(out, string.start, string.length);
        return;
    }
    cp_buffer text = {0};
    cp_json_string(&(cp_json){.at = string.start}, &text);
    quote(out, cp_buffer_string(&text));
    out->failed |= text.failed;
    cp_buffer_free(&text);
}

static void copy_key(cp_buffer *out, cp_span key)
{
    copy_string(out, (cp_span){key.start - 1, key.length + 2});
    cp_buffer_add(out, ":", 1);
}

/* The value has been checked, which bounds its depth. */
static void copy_value(cp_buffer *out, cp_json *json)
{
    char c = cp_json_peek(json);
    cp_span key;
    if (c == '[') {
        cp_put_open(out, NULL, '[');
        for (size_t i = 0; cp_json_item(json, i); i++)
            copy_value(out, json);
        cp_put_close(out, ']');
    } else if (c == '{') {
        cp_put_open(out, NULL, '{');
        for (size_t i = 0; cp_json_member(json, i, &key); i++) {
            copy_key(out, key);
            copy_value(out, json);
        }
        cp_put_close(out, '}');
    } else if (c == '"') {
        copy_string(out, cp_json_skip(json));
    } else if (cp_json_at_number(json)) {
        cp_put_number(out, NULL, cp_json_skip(json));
    } else {
        cp_span value = cp_json_skip(json);
        separate(out);
        cp_buffer_add(out, value.start, value.length);
    }
}

void cp_put_copy(cp_buffer *out, cp_span key, cp_span value)
{
    copy_key(out, key);
    copy_value(out, &(cp_json){.at = value.start});
}

void cp_put_floats(cp_buffer *out, const char *key, const float *values, int count)
{
    cp_put_open(out, key, '[');
    for (int i = 0; i < count; i++)
        cp_put_float(out, NULL, values[i]);
    cp_put_close(out, ']');
}
