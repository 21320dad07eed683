#include "transforms/sample.h"

#include <string.h>

void cp_sample_begin(cp_sample *sample, const cp_dataset *dataset, const cp_image *image, bool with_masks)
{
    cp_rect whole = {0, 0, image->info.width, image->info.height};
    *sample = (cp_sample){.dataset = dataset,
                          .image = image,
                          .workspace = sample->workspace,
                          .width = whole.x2,
                          .height = whole.y2,
                          .map = CP_IDENTITY_MAP,
                          .visible = cp_box_of_rect(whole),
                          .taps = whole,
                          .eraser = {.rgb = {114, 114, 114}},
                          .instances = sample->instances,
                          .labelled = sample->labelled,
                          .instance_count = (int)image->count};
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        bool shaped = annotation->shape_kind != CP_SHAPE_NONE && (with_masks || annotation->crowd);
        sample->instances[i] = (cp_instance){.annotation = annotation,
                                             .box = cp_annotation_box(annotation),
                                             .state = annotation->crowd ? CP_IGNORED : CP_LABELLED,
                                             .shaped = shaped,
                                             .has_mask = shaped};
        if (!annotation->crowd)
            sample->labelled[sample->labelled_count++] = i;
    }
}

/* ---- Instances ---- */

cp_rect cp_instance_reach(const cp_sample *sample, const cp_instance *instance)
{
    if (instance->measured)
        return instance->mask.extent;
    cp_box bounds = instance->shaped
                        ? cp_map_box(sample->map, cp_box_of_rect(cp_annotation_extent(instance->annotation)))
                        : instance->box;
    bounds = cp_box_clip(bounds, sample->visible);
    if (cp_box_empty(bounds))
        return (cp_rect){0};
    return instance->shaped ? cp_rect_intersect(cp_box_cover(bounds), cp_box_pixels(sample->visible))
                            : cp_box_pixels(bounds);
}

cp_bitmap cp_instance_draw(cp_sample *sample, const cp_instance *instance, cp_rect window)
{
    uint64_t *words = sample->workspace->raster_words;
    window = cp_rect_intersect(window, cp_instance_reach(sample, instance));
    if (cp_raster_words(cp_rect_width(window), cp_rect_height(window)) > sample->workspace->raster_capacity) {
        sample->fault = "an instance grew past the worst case that the transforms declare";
        window = (cp_rect){0};
    }
    if (instance->shaped)
        return cp_rasterize(cp_annotation_shape(sample->dataset, instance->annotation), sample->map, window,
                            words);
    cp_bitmap bitmap = cp_bitmap_clear(words, window);
    cp_bitmap_fill_all(&bitmap);
    return bitmap;
}

void cp_instance_measure(cp_sample *sample, cp_instance *instance)
{
    if (instance->measured)
        return;
    cp_bitmap bitmap = cp_instance_draw(sample, instance, cp_sample_canvas(sample));
    instance->mask = cp_bitmap_measure(&bitmap);
    instance->measured = true;
}

static void lose_sight(cp_sample *sample, cp_instance *instance)
{
    sample->counts.unseen += instance->state == CP_LABELLED;
    instance->state = CP_GONE;
}

void cp_sample_tidy(cp_sample *sample)
{
    int kept = 0;
    for (int i = 0; i < sample->labelled_count; i++)
        if (cp_sample_instance(sample, i)->state == CP_LABELLED)
            sample->labelled[kept++] = sample->labelled[i];
    sample->labelled_count = kept;
}

void cp_sample_settle(cp_sample *sample)
{
    for (int i = 0; i < sample->labelled_count; i++) {
        cp_instance *instance = cp_sample_instance(sample, i);
        if (!instance->shaped)
            continue;
        cp_instance_measure(sample, instance);
        if (!instance->mask.area)
            lose_sight(sample, instance);
        else if (cp_box_empty(instance->box)) /* the file's box did not hold all of the mask */
            instance->box = cp_box_of_rect(instance->mask.extent);
    }
    cp_sample_tidy(sample);
}

static bool check_number(cp_sample *sample, int instance)
{
    if (instance >= 0 && instance < sample->labelled_count)
        return true;
    sample->fault = "an instance number is out of range";
    return false;
}

void cp_sample_drop(cp_sample *sample, int instance, cp_fate fate)
{
    if (!check_number(sample, instance))
        return;
    cp_instance *dropped = cp_sample_instance(sample, instance);
    if (dropped->state != CP_LABELLED)
        return;
    if (fate == CP_FATE_BOX) {
        dropped->has_mask = false;
    } else if (fate == CP_FATE_ERASE) {
        dropped->state = CP_ERASED;
        sample->eraser.first_recolor = sample->recolor_count;
        sample->counts.erased++;
    } else if (fate == CP_FATE_BACKGROUND) {
        dropped->state = CP_GONE;
        sample->counts.background++;
    } else {
        dropped->state = CP_IGNORED;
        sample->counts.ignored++;
    }
}

int cp_sample_instance_count(const cp_sample *sample)
{
    return sample->labelled_count;
}

int cp_sample_label(const cp_sample *sample, int instance)
{
    if (instance < 0 || instance >= sample->labelled_count)
        return -1;
    return (int)cp_sample_instance(sample, instance)->annotation->label;
}

void cp_sample_box(const cp_sample *sample, int instance, float box[4])
{
    cp_box found =
        cp_sample_label(sample, instance) < 0 ? (cp_box){0} : cp_sample_instance(sample, instance)->box;
    memcpy(box, (float[]){(float)found.x1, (float)found.y1, (float)found.x2, (float)found.y2},
           4 * sizeof *box);
}

/* ---- Geometry ---- */

/* Mirrors and whole shifts move a mask's pixels unchanged, so its measure moves with it. */
static void move(cp_sample *sample, cp_map by, int width, int height)
{
    if (CP_MIN(width, height) < 1 || CP_MAX(width, height) > CP_MAX_SIDE) {
        sample->fault = "a side of the sample would be below 1 or above 65500 pixels";
        return;
    }
    bool keeps_pixels = fabs(by.x.scale) == 1 && fabs(by.y.scale) == 1;
    sample->width = width;
    sample->height = height;
    sample->map = cp_map_then(sample->map, by);
    sample->visible = cp_map_box(by, sample->visible);
    for (int i = 0; i < sample->fill_count; i++)
        sample->fills[i].region = cp_map_box(by, sample->fills[i].region);
    for (cp_instance *instance = sample->instances; instance < sample->instances + sample->instance_count;
         instance++) {
        if (instance->state == CP_GONE)
            continue;
        instance->box = cp_map_box(by, instance->box);
        instance->measured &= keeps_pixels;
        if (instance->measured) {
            cp_mask_measure *mask = &instance->mask;
            mask->center_x = cp_axis_apply(by.x, mask->center_x);
            mask->center_y = cp_axis_apply(by.y, mask->center_y);
            mask->extent = cp_box_cover(cp_map_box(by, cp_box_of_rect(mask->extent)));
        }
    }
}

void cp_sample_resize(cp_sample *sample, int width, int height)
{
    move(sample, (cp_map){{(double)width / sample->width, 0}, {(double)height / sample->height, 0}}, width,
         height);
}

void cp_sample_flip(cp_sample *sample, bool horizontal, bool vertical)
{
    cp_map by = {horizontal ? (cp_axis){-1, sample->width} : (cp_axis){1, 0},
                 vertical ? (cp_axis){-1, sample->height} : (cp_axis){1, 0}};
    move(sample, by, sample->width, sample->height);
}

void cp_sample_clip_boxes(cp_sample *sample)
{
    for (int i = 0; i < sample->instance_count; i++)
        sample->instances[i].box = cp_box_clip(sample->instances[i].box, sample->visible);
}

void cp_sample_crop_to(cp_sample *sample, cp_rect part, bool clip_boxes)
{
    move(sample, cp_map_shift(-part.x1, -part.y1), cp_rect_width(part), cp_rect_height(part));
    cp_rect canvas = cp_sample_canvas(sample);
    sample->visible = cp_box_clip(sample->visible, cp_box_of_rect(canvas));
    for (int i = 0; i < sample->fill_count; i++)
        sample->fills[i].region = cp_box_clip(sample->fills[i].region, cp_box_of_rect(canvas));
    /* A later resize must not reach past this crop. After a resize, the pixels just outside it still count.
     */
    if (fabs(sample->map.x.scale) == 1 && fabs(sample->map.y.scale) == 1 && !cp_box_empty(sample->visible))
        sample->taps = cp_rect_intersect(
            sample->taps, cp_box_cover(cp_map_box(cp_map_inverse(sample->map), sample->visible)));

    for (cp_instance *instance = sample->instances; instance < sample->instances + sample->instance_count;
         instance++) {
        if (instance->state == CP_GONE)
            continue;
        instance->measured &= cp_rect_contains(canvas, instance->mask.extent);
        cp_box clipped = cp_box_clip(instance->box, sample->visible);
        if (instance->shaped ? cp_rect_empty(cp_instance_reach(sample, instance)) : cp_box_empty(clipped))
            lose_sight(sample, instance);
        else if (clip_boxes)
            instance->box = clipped;
    }
    cp_sample_tidy(sample);
}

void cp_sample_crop(cp_sample *sample, int x, int y, int width, int height)
{
    if (x < 0 || y < 0 || width < 1 || height < 1 || width > sample->width - x || height > sample->height - y)
        sample->fault = "a crop must lie within the sample";
    else
        cp_sample_crop_to(sample, (cp_rect){x, y, x + width, y + height}, true);
}

void cp_sample_pad_with(cp_sample *sample, cp_rect canvas, const float rgb[3])
{
    if (cp_rect_contains(cp_sample_canvas(sample), canvas))
        return;
    if (sample->fill_count == CP_MAX_FILLS) {
        sample->fault = "a sample can be padded at most 16 times";
        return;
    }
    sample->fills[sample->fill_count++] = (cp_fill){
        cp_box_of_rect(canvas), {{rgb[0], rgb[1], rgb[2]}, sample->recolor_count, sample->normalized}};
    move(sample, cp_map_shift(-canvas.x1, -canvas.y1), cp_rect_width(canvas), cp_rect_height(canvas));
}

void cp_sample_pad(cp_sample *sample, int left, int top, int right, int bottom, const uint8_t rgb[3])
{
    if (CP_MIN(CP_MIN(left, top), CP_MIN(right, bottom)) < 0 ||
        CP_MAX(CP_MAX(left, top), CP_MAX(right, bottom)) > CP_MAX_SIDE)
        sample->fault = "padding must be from 0 to 65500 pixels";
    else
        cp_sample_pad_with(sample, (cp_rect){-left, -top, sample->width + right, sample->height + bottom},
                           (float[]){rgb[0], rgb[1], rgb[2]});
}

/* ---- The rest ---- */

void cp_sample_recolor(cp_sample *sample, cp_recolor_fn fn, const double *values, int value_count)
{
    if (sample->normalized) {
        sample->fault = "colours cannot be changed after Normalize, so put it later";
    } else if (!fn || sample->recolor_count == CP_MAX_RECOLORS || value_count < 0 ||
               value_count > CP_RECOLOR_VALUES) {
        sample->fault = "a sample takes at most 16 recolouring functions, of at most 8 values each";
    } else {
        cp_recolor *recolor = &sample->recolors[sample->recolor_count++];
        recolor->fn = fn;
        for (int i = 0; i < value_count; i++)
            recolor->values[i] = values[i];
    }
}

double cp_sample_random(cp_sample *sample)
{
    return cp_random_unit(&sample->random);
}

int cp_sample_width(const cp_sample *sample)
{
    return sample->width;
}

int cp_sample_height(const cp_sample *sample)
{
    return sample->height;
}
