#include "model/report/html.h"

#include <string.h>

#include "base/text.h"
#include "image/picture.h"

void cd_write_text(FILE *page, const char *text)
{
    cp_buffer utf8 = {0};
    cp_add_as_utf8(&utf8, text);
    for (const char *c = cp_buffer_string(&utf8); *c; c++)
        if (strchr("<>&\"'", *c))
            fprintf(page, "&#%d;", *c);
        else
            fputc((unsigned char)*c < ' ' ? ' ' : *c, page);
    cp_buffer_free(&utf8);
}

cd_css_color cd_css_color_of_class(int label)
{
    uint8_t rgb[3] = {160, 160, 160};
    if (label != CD_NONE)
        cp_class_color(label, rgb);
    cd_css_color color;
    snprintf(color.text, sizeof color.text, "#%02x%02x%02x", rgb[0], rgb[1], rgb[2]);
    return color;
}

void cd_write_class(FILE *page, int label, const char *name, bool by_class)
{
    fputs("<span>", page);
    if (by_class)
        fprintf(page, "<i style=\"background:%s\"></i>", cd_css_color_of_class(label).text);
    cd_write_text(page, name);
    fputs("</span> ", page);
}
