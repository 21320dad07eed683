#include "model/report/marks.h"

#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "base/hull.h"
#include "image/encode.h"

enum { JPEG_QUALITY = 95, MOST_CAPTIONS = 30 };

/* `style` is a class of the page's style sheet, and `color` is for a model of one class. */
static const struct {
    const char *style, *color, *word;
    bool has_score;
} looks[] = {
    [CD_MARK_LABEL] = {.style = "plain", .color = "#ffffff"},
    [CD_MARK_PREDICTION] = {.style = "plain", .color = "#ffffff", .has_score = true},
    [CD_MARK_HIT] = {.style = "hit", .color = "#2fbf62", .word = "correct", .has_score = true},
    [CD_MARK_FALSE] = {.style = "false", .color = "#ff4545", .word = "false", .has_score = true},
    [CD_MARK_MISSED] = {.style = "missed", .color = "#ffc400", .word = "missed"},
};

void cd_turn_mark(cd_mark *mark, const float rbox[5], cp_rect canvas)
{
    mark->rotated = true;
    memcpy(mark->rbox, rbox, sizeof mark->rbox);
    mark->box = cp_box_cover(cp_box_clip(cp_rotated_bounds(rbox), cp_box_of_rect(canvas)));
}

static cp_status write_image(FILE *page, const cd_marked_picture *marked, cp_error *error)
{
    char *jpeg = NULL;
    size_t bytes = 0;
    FILE *memory = open_memstream(&jpeg, &bytes);
    bool encoded = memory && cp_encode_jpeg(memory, marked->picture, JPEG_QUALITY);
    if (memory)
        encoded &= fclose(memory) == 0 && jpeg;
    if (encoded) {
        fprintf(
            page,
            "<image width=\"%d\" height=\"%d\" preserveAspectRatio=\"none\" href=\"data:image/jpeg;base64,",
            marked->size.width, marked->size.height);
        cp_write_base64(page, (const unsigned char *)jpeg, bytes);
        fputs("\"/>\n", page);
    }
    free(jpeg);
    return encoded ? CP_OK : cp_fail_memory(error, "a picture");
}

static void write_color(FILE *page, const cd_mark *mark, bool by_class)
{
    cd_css_color of_class = cd_css_color_of_class(mark->label);
    fprintf(page, " color=\"%s\">", by_class ? of_class.text : looks[mark->kind].color);
}

/* "false cat 0.62" */
static void write_words(FILE *page, const cd_mark *mark, bool with_name)
{
    if (looks[mark->kind].word)
        fprintf(page, "%s ", looks[mark->kind].word);
    if (with_name)
        cd_write_text(page, mark->name);
    if (looks[mark->kind].has_score)
        fprintf(page, " %.2f", mark->score);
}

/* In tenths of a pixel and of a degree, as whole numbers, which no locale changes. */
static void write_turned_place(FILE *page, const float rbox[5])
{
    long length = lroundf(10 * rbox[2]);
    long width = lroundf(10 * rbox[3]);
    fprintf(page, " x=\"%ld\" y=\"%ld\" width=\"%ld\" height=\"%ld\"", -length / 2, -width / 2, length,
            width);
    fprintf(page, " transform=\"scale(.1) translate(%ld %ld) rotate(%lde-1)\"", lroundf(10 * rbox[0]),
            lroundf(10 * rbox[1]), lround(rbox[4] * 1800 / CP_PI));
}

static void write_box(FILE *page, const cd_mark *mark, bool by_class)
{
    fprintf(page, "<rect class=\"%s\"", looks[mark->kind].style);
    if (mark->rotated)
        write_turned_place(page, mark->rbox);
    else
        fprintf(page, " x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"", mark->box.x1, mark->box.y1,
                cp_rect_width(mark->box), cp_rect_height(mark->box));
    write_color(page, mark, by_class);
    fputs("<title>", page);
    write_words(page, mark, true);
    fputs("</title></rect>\n", page);
}

/* About where the caption will lie: over its box, and within the picture. That of a miss is under its box,
 * since a false object often lies on the same spot. */
static cp_rect place_caption(const cd_marked_picture *marked, const cd_mark *mark, int font_size)
{
    size_t letters = (looks[mark->kind].word ? strlen(looks[mark->kind].word) + 1 : 0) +
                     (marked->by_class ? strlen(mark->name) : 0) + (looks[mark->kind].has_score ? 5 : 0);
    int width = (int)fmin(0.62 * font_size * (double)letters, marked->size.width);
    cp_rect box = mark->box;
    if (mark->rotated) { /* the corners of its upright box may be far from it, so this goes by its centre */
        box.x1 = (int)CP_CLAMP(mark->rbox[0] - width / 2.0, 0, marked->size.width);
        box.y1 = box.y2 = (int)CP_CLAMP(mark->rbox[1], (float)box.y1, (float)box.y2);
    }
    int x = CP_MIN(box.x1, marked->size.width - width);
    int y = mark->kind == CD_MARK_MISSED ? box.y2 : box.y1 - font_size;
    y = CP_MAX(CP_MIN(y, marked->size.height - font_size), 0);
    return (cp_rect){x, y, x + width, y + font_size};
}

/* A caption that would cover an earlier one is left out. */
static void write_captions(FILE *page, const cd_marked_picture *marked, int font_size)
{
    cp_rect taken[MOST_CAPTIONS];
    int count = 0;
    for (const cd_mark *mark = marked->marks; mark < marked->marks + marked->count && count < MOST_CAPTIONS;
         mark++) {
        cp_rect place = place_caption(marked, mark, font_size);
        bool has_room = mark->kind != CD_MARK_HIT && !cp_rect_empty(place);
        for (int i = 0; i < count; i++)
            has_room &= !cp_rect_overlaps(place, taken[i]);
        if (!has_room)
            continue;
        taken[count++] = place;
        fprintf(page, "<text x=\"%d\" y=\"%d\"", place.x1, place.y2 - font_size / 5);
        write_color(page, mark, marked->by_class);
        write_words(page, mark, marked->by_class);
        fputs("</text>\n", page);
    }
}

cp_status cd_write_marked_picture(FILE *page, const cd_marked_picture *marked, cp_error *error)
{
    int font_size = CP_MAX(marked->size.width / marked->ems_across, 2);
    fprintf(page,
            "<svg class=\"picture\" viewBox=\"0 0 %d %d\" style=\"font-size:%dpx\" role=\"img\" "
            "aria-label=\"%s\">\n",
            marked->size.width, marked->size.height, font_size, marked->shows);
    CP_TRY(write_image(page, marked, error));
    size_t captions = 0;
    for (size_t i = 0; i < marked->count; i++) {
        write_box(page, &marked->marks[i], marked->by_class);
        captions += marked->marks[i].kind != CD_MARK_HIT;
    }
    if (marked->by_class || captions <= MOST_CAPTIONS) /* with one class they would only hide a crowd */
        write_captions(page, marked, font_size);
    fputs("</svg>", page);
    return CP_OK;
}

void cd_write_class_legend(FILE *page, const cd_mark *marks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (marks[first].label != marks[i].label)
            first++;
        if (first == i)
            cd_write_class(page, marks[i].label, marks[i].label == CD_NONE ? "other classes" : marks[i].name,
                           true);
    }
}

void cd_write_mark_legend(FILE *page, cd_mark_kind kind, bool by_class, size_t count)
{
    fprintf(page,
            "<span><svg class=\"key\" viewBox=\"0 0 18 14\"><rect class=\"%s\" x=\"1\" y=\"1\" width=\"16\" "
            "height=\"12\" color=\"%s\"/></svg>%zu %s</span> ",
            looks[kind].style, by_class ? "currentColor" : looks[kind].color, count, looks[kind].word);
}
