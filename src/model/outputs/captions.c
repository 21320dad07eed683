#include "model/outputs/captions.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"
#include "image/lettering.h"

enum { MOST_CAPTIONS = 200 };

static const uint8_t black[3] = {0, 0, 0};
static const uint8_t white[3] = {255, 255, 255};

typedef struct {
    char text[64];
} line;

typedef struct {
    const cp_picture *picture;
    cp_map to_picture;
    const cd_image_result *result;
    int zoom;
    cp_rect taken[MOST_CAPTIONS]; /* by the legend and the captions so far */
    size_t taken_count;
} layout;

void cd_object_color(const cd_image_result *result, size_t index, uint8_t rgb[3])
{
    if (result->class_count > 1)
        cp_class_color(result->objects->items[index].label, rgb);
    else
        cp_distinct_color((unsigned)index, rgb);
}

static cp_rect place_of(const layout *l, size_t index)
{
    return cp_box_cover(cp_map_box(l->to_picture, cp_box_of_rect(l->result->objects->items[index].extent)));
}

static cp_rect canvas_of(const layout *l)
{
    return (cp_rect){0, 0, l->picture->width, l->picture->height};
}

/* ---- The legend ---- */

typedef struct {
    const size_t *counts;
    cp_keyed *order; /* the classes that the image has, the commonest first */
    size_t classes, rows;
} legend;

static bool is_row_of_rest(const legend *key, size_t row)
{
    return key->rows < key->classes && row + 1 == key->rows;
}

static line legend_row(const layout *l, const legend *key, size_t row)
{
    line shown;
    uint32_t label = key->order[row].index;
    if (is_row_of_rest(key, row))
        snprintf(shown.text, sizeof shown.text, "%zu more classes", key->classes - row);
    else
        snprintf(shown.text, sizeof shown.text, "%.32s: %zu", l->result->classes[label].name,
                 key->counts[label]);
    return shown;
}

/* The corner where it hides the least of the objects. */
static cp_rect emptiest_corner(const layout *l, cp_size size)
{
    cp_rect best = {0};
    double least = INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        int x = corner % 2 ? l->picture->width - size.width : 0;
        int y = corner / 2 ? l->picture->height - size.height : 0;
        cp_rect rect = {x, y, x + size.width, y + size.height};
        double hidden = 0;
        for (size_t i = 0; i < l->result->objects->count; i++) {
            cp_rect place = place_of(l, i);
            hidden += (double)cp_rect_area(cp_rect_intersect(rect, place)) / (double)cp_rect_area(place);
        }
        if (hidden < least) {
            least = hidden;
            best = rect;
        }
    }
    return best;
}

static void draw_legend_rows(layout *l, const legend *key)
{
    int step = CP_LINE_HEIGHT * l->zoom;
    cp_size size = {0, (int)key->rows * step};
    for (size_t row = 0; row < key->rows; row++) {
        int width = step + cp_text_size(legend_row(l, key, row).text, l->zoom).width;
        size.width = CP_MAX(size.width, width);
    }
    cp_rect rect = emptiest_corner(l, size);
    if (3 * cp_rect_area(rect) > cp_rect_area(canvas_of(l)) || !cp_rect_contains(canvas_of(l), rect))
        return;
    l->taken[l->taken_count++] = rect;
    cp_picture_fill(l->picture, rect, black, 190);
    for (size_t row = 0; row < key->rows; row++) {
        int top = rect.y1 + (int)row * step;
        int margin = 2 * l->zoom;
        cp_rect swatch = {rect.x1 + margin, top + margin, rect.x1 + step - margin, top + step - margin};
        uint8_t rgb[3];
        cp_class_color((int)key->order[row].index, rgb);
        if (!is_row_of_rest(key, row))
            cp_picture_fill(l->picture, swatch, rgb, 256);
        cp_draw_text(l->picture, rect.x1 + step, top, legend_row(l, key, row).text, l->zoom, white);
    }
}

static cp_status draw_legend(layout *l, cp_error *error)
{
    size_t *counts = cd_count_classes(l->result);
    legend key = {.counts = counts, .order = cp_alloc((size_t)l->result->class_count, sizeof(cp_keyed))};
    cp_status status = counts && key.order ? CP_OK : cp_fail_memory(error, "a legend");
    if (status == CP_OK) {
        for (uint32_t label = 0; label < (uint32_t)l->result->class_count; label++)
            if (counts[label])
                key.order[key.classes++] = (cp_keyed){.key = -(double)counts[label], .index = label};
        cp_sort_keyed(key.order, key.classes);
        key.rows = CP_MIN(key.classes, (size_t)(l->picture->height / (CP_LINE_HEIGHT * l->zoom)));
        draw_legend_rows(l, &key);
    }
    free(counts);
    free(key.order);
    return status;
}

/* ---- Names and scores ---- */

static line caption_of(const layout *l, size_t index)
{
    const cp_found_object *object = &l->result->objects->items[index];
    line shown;
    if (l->result->class_count > 1)
        snprintf(shown.text, sizeof shown.text, "%.32s %.2f", l->result->classes[object->label].name,
                 object->score);
    else
        snprintf(shown.text, sizeof shown.text, "%.2f", object->score);
    return shown;
}

static int64_t caption_area(const layout *l, size_t index)
{
    cp_size size = cp_text_size(caption_of(l, index).text, l->zoom);
    return (int64_t)size.width * size.height;
}

static bool is_free(const layout *l, cp_rect rect)
{
    for (size_t i = 0; i < l->taken_count; i++)
        if (cp_rect_overlaps(rect, l->taken[i]))
            return false;
    return cp_rect_contains(canvas_of(l), rect);
}

/* The middles of its highest and lowest sides. Those of the upright box around a slanting one are far from
 * it. */
static void find_anchors(const layout *l, size_t index, cp_point *top, cp_point *bottom)
{
    const cp_found_object *object = &l->result->objects->items[index];
    cp_rect place = place_of(l, index);
    *top = (cp_point){(place.x1 + place.x2) / 2.0, place.y1};
    *bottom = (cp_point){top->x, place.y2};
    if (!object->rotated)
        return;
    cp_point corners[4];
    cd_box_corners(object, corners);
    top->y = INFINITY;
    bottom->y = -INFINITY;
    for (int i = 0; i < 4; i++) {
        cp_point middle = {(corners[i].x + corners[(i + 1) % 4].x) / 2,
                           (corners[i].y + corners[(i + 1) % 4].y) / 2};
        middle = cp_affine_apply(cp_affine_of(l->to_picture), middle);
        middle.y = CP_CLAMP(middle.y, place.y1, place.y2);
        if (middle.y < top->y)
            *top = middle;
        if (middle.y > bottom->y)
            *bottom = middle;
    }
}

/* Above the middle of the object, or else just within its top, or else below it. */
static void draw_caption(layout *l, size_t index)
{
    line caption = caption_of(l, index);
    cp_size size = cp_text_size(caption.text, l->zoom);
    cp_point top, bottom;
    find_anchors(l, index, &top, &bottom);
    const cp_point places[] = {{top.x, top.y - size.height}, top, bottom};
    for (size_t i = 0; i < CP_COUNT(places); i++) {
        int x = (int)CP_CLAMP(places[i].x - size.width / 2.0, 0, l->picture->width - size.width);
        int y = cp_floor(places[i].y);
        cp_rect rect = {x, y, x + size.width, y + size.height};
        if (!is_free(l, rect))
            continue;
        uint8_t rgb[3];
        cd_object_color(l->result, index, rgb);
        bool is_light = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2] > 125;
        cp_picture_fill(l->picture, rect, rgb, 256);
        cp_draw_text(l->picture, rect.x1, rect.y1, caption.text, l->zoom, is_light ? black : white);
        l->taken[l->taken_count++] = rect;
        return;
    }
}

/* Crowded means that a caption for every object would cover over a twentieth of the picture. */
static bool is_crowded(const layout *l)
{
    int64_t covered = 0;
    for (size_t i = 0; i < l->result->objects->count; i++)
        covered += caption_area(l, i);
    return l->result->objects->count >= MOST_CAPTIONS || 20 * covered > cp_rect_area(canvas_of(l));
}

cp_status cd_draw_captions(const cp_picture *picture, cp_map to_picture, const cd_image_result *result,
                           cp_error *error)
{
    enum { DWARFING = 6 }; /* in a crowd, an object has a caption only if it is this many times as large */
    layout l = {.picture = picture, .to_picture = to_picture, .result = result, .zoom = cd_zoom_of(picture)};
    if (!cp_has_lettering())
        return CP_OK;
    if (result->class_count > 1)
        CP_TRY(draw_legend(&l, error));
    bool crowded = is_crowded(&l);
    if (crowded && result->class_count == 1) /* a few scores would single out objects for no reason */
        return CP_OK;
    for (size_t i = 0; i < result->objects->count && l.taken_count < MOST_CAPTIONS; i++)
        if (!crowded || cp_rect_area(place_of(&l, i)) >= DWARFING * caption_area(&l, i))
            draw_caption(&l, i);
    return CP_OK;
}
