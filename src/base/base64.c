#include "base/base64.h"

#include <string.h>

#include "base/numbers.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* Three bytes become four digits of six bits. A last, shorter group is padded with '='. */
void cp_write_base64(FILE *file, const unsigned char *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += 3) {
        size_t length = CP_MIN(count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < length; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++) {
            uint32_t digit = (group >> (18 - 6 * i)) & 63;
            fputc(i <= length ? digits[digit] : '=', file);
        }
    }
}

bool cp_add_base64_bytes(cp_buffer *out, const char *text)
{
    char *to = cp_buffer_reserve(out, strlen(text));
    if (!to)
        return false;
    uint32_t bits = 0;
    for (int held = 0; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit && !strchr("\r\n", *text))
            return false;
        if (!digit)
            continue;
        bits = bits << 6 | (uint32_t)(digit - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            *to++ = (char)(bits >> held);
        }
    }
    cp_buffer_cut(out, (size_t)(to - out->data));
    return true;
}
