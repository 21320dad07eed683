/* Part of linking: an annotation is fitted to its image, and its box to its mask. */
#include <string.h>

#include "coco/dataset_draft.h"
#include "coco/mask_faults.h"
#include "coco/refit.h"

static cp_record_name name_of(const cp_draft *draft, const cp_annotation *annotation)
{
    return cp_name_annotation(draft->dataset, annotation);
}

void cp_annotation_set_box(cp_annotation *annotation, cp_box box)
{
    memcpy(annotation->box, (float[]){(float)box.x1, (float)box.y1, (float)box.x2, (float)box.y2},
           sizeof annotation->box);
}

void cp_annotation_set_extent(cp_annotation *annotation, cp_box bounds)
{
    cp_rect extent = cp_box_cover(cp_box_clip(bounds, (cp_box){0, 0, CP_MAX_SLIDE_SIDE, CP_MAX_SLIDE_SIDE}));
    memcpy(annotation->extent, (int32_t[]){extent.x1, extent.y1, extent.x2, extent.y2},
           sizeof annotation->extent);
}

static void drop_mask(cp_annotation *annotation)
{
    annotation->shape_kind = CP_SHAPE_NONE;
    annotation->repaired = true;
    cp_annotation_set_extent(annotation, (cp_box){0});
}

static void check_rle_size(cp_draft *draft, cp_annotation *annotation, const cp_image *image)
{
    cp_shape shape = cp_annotation_shape(draft->dataset, annotation);
    if (cp_image_takes_shape(image, shape))
        return;
    cp_run_reader runs = cp_runs_begin(shape.code);
    drop_mask(annotation);
    bool swapped = !cp_shape_misfits(shape, image->info.height, image->info.width);
    CP_DRAFT_ADVISE(draft, problems, CP_PROBLEM_BAD_MASK, swapped ? "an RLE's size is [height, width]" : NULL,
                    "%s: its RLE is %ux%u on an image of %dx%d, so only its box is kept",
                    name_of(draft, annotation).text, runs.width, runs.height, image->info.width,
                    image->info.height);
}

/* A new shape is appended to this copy of the id, and both go to the end of the text. */
static cp_buffer begin_shape(const cp_dataset *dataset, const cp_annotation *annotation)
{
    const char *id = cp_dataset_text(dataset, annotation->id);
    cp_buffer code = {0};
    cp_buffer_add(&code, id, strlen(id) + 1);
    return code;
}

static void replace_shape(cp_dataset *dataset, cp_annotation *annotation, cp_buffer *code)
{
    size_t offset = dataset->text.length;
    dataset->text.failed |= code->failed;
    cp_buffer_add(&dataset->text, code->data, code->length);
    cp_buffer_free(code);
    if (dataset->text.failed)
        return;
    annotation->id = offset;
    annotation->repaired = true;
    cp_annotation_set_extent(annotation, cp_shape_bounds(cp_annotation_shape(dataset, annotation)));
}

static void move_to_real_size(cp_draft *draft, cp_annotation *annotation, const cp_image *image)
{
    cp_dataset *dataset = draft->dataset;
    cp_map map = cp_image_label_map(dataset, image);
    cp_buffer code = begin_shape(dataset, annotation);
    cp_shape_refit(&code, cp_annotation_shape(dataset, annotation), map, cp_image_canvas(image));
    replace_shape(dataset, annotation, &code);
    cp_annotation_set_box(annotation, cp_map_box(map, cp_annotation_box(annotation)));
    cp_keypoint *points;
    size_t count = cp_annotation_keypoints(dataset, annotation, &points);
    cp_keypoints_move(points, count, cp_affine_of(map), cp_box_of_rect(cp_image_canvas(image)));
}

static void check_rle_order(cp_draft *draft, cp_annotation *annotation)
{
    cp_shape shape = cp_annotation_shape(draft->dataset, annotation);
    if (!cp_runs_follow_rows(shape, cp_annotation_box(annotation),
                             cp_box_of_rect(cp_annotation_extent(annotation))))
        return;
    cp_buffer code = begin_shape(draft->dataset, annotation);
    cp_runs_turn_to_columns(&code, shape);
    replace_shape(draft->dataset, annotation, &code);
    CP_DRAFT_PROBLEM(
        draft, CP_PROBLEM_RLE_ORDER,
        "%s: its RLE fits its box only in row-major order, so its counts are read along the rows",
        name_of(draft, annotation).text);
}

/* Tools round, so two pixels never count. People draw loosely, and a box that was rotated with its object
 * grows by up to the object's length, so a box may stand further outside its mask than inside. */
static bool agrees(cp_box box, cp_box mask, bool loosely)
{
    double width = loosely ? mask.x2 - mask.x1 : 0, height = loosely ? mask.y2 - mask.y1 : 0;
    double outside[4] = {mask.x1 - box.x1, mask.y1 - box.y1, box.x2 - mask.x2, box.y2 - mask.y2};
    for (int i = 0; i < 4; i++)
        if (outside[i] > 2 + CP_MAX(width, height) || -outside[i] > 2 + (i % 2 ? height : width) / 4)
            return false;
    return true;
}

static bool gives_corners(cp_box stated, cp_box mask)
{
    return fabs(stated.x1 - mask.x1) <= 1 && fabs(stated.x2 - stated.x1 - mask.x2) <= 1 &&
           fabs(stated.y1 - mask.y1) <= 1 && fabs(stated.y2 - stated.y1 - mask.y2) <= 1;
}

/* `stated` is the box before it was cut to the image. */
static void compare_box_with_mask(cp_draft *draft, cp_annotation *annotation, cp_box stated, cp_rect canvas)
{
    cp_box box = cp_annotation_box(annotation), reach = cp_box_of_rect(cp_annotation_extent(annotation));
    bool corners = gives_corners(stated, reach);
    if (agrees(box, reach, !corners) || cp_box_area(reach) > (double)CP_MAX_PIXELS)
        return;
    /* Vertices can lie far from any pixel, as where a polygon was cut, so the pixels have the last word. */
    cp_shape shape = cp_annotation_shape(draft->dataset, annotation);
    cp_mask_measure mask;
    draft->dataset->text.failed |= !cp_shape_measure(shape, cp_annotation_extent(annotation), &mask);
    if (mask.area && agrees(box, cp_box_of_rect(mask.extent), !corners))
        return;
    if (!mask.area || (reach.x2 <= 1 && reach.y2 <= 1)) {
        drop_mask(annotation);
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_MASK,
                         "%s: its segmentation covers nothing of its box (is it in pixels?), so only its box "
                         "is kept",
                         name_of(draft, annotation).text);
        return;
    }
    cp_box bounds = cp_box_clip(cp_shape_bounds(shape), cp_box_of_rect(canvas));
    cp_annotation_set_box(annotation, bounds);
    annotation->repaired = true;
    CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BOX_MISMATCH,
                     "%s: its box [%g, %g, %g, %g] %s, so that of its mask, [%g, %g, %g, %g], is used",
                     name_of(draft, annotation).text, stated.x1, stated.y1, stated.x2 - stated.x1,
                     stated.y2 - stated.y1, corners ? "gives two corners" : "does not fit its mask",
                     bounds.x1, bounds.y1, bounds.x2 - bounds.x1, bounds.y2 - bounds.y1);
}

bool cp_draft_fit(cp_draft *draft, cp_annotation *annotation, const cp_image *image)
{
    cp_rect canvas = cp_image_canvas(image);
    if (cp_rect_empty(canvas)) /* neither stated nor looked at */
        return true;
    check_rle_size(draft, annotation, image);
    check_rle_order(draft, annotation);
    if (image->stated_width)
        move_to_real_size(draft, annotation, image);
    cp_box stated = cp_annotation_box(annotation), whole = cp_box_of_rect(canvas);
    cp_box reach = cp_box_clip(cp_box_of_rect(cp_annotation_extent(annotation)), whole);
    cp_annotation_set_box(annotation, cp_box_clip(stated, whole));
    cp_annotation_set_extent(annotation, annotation->shape_kind == CP_SHAPE_NONE ? (cp_box){0} : reach);
    if (!cp_box_empty(cp_annotation_box(annotation))) {
        if (annotation->shape_kind != CP_SHAPE_NONE)
            compare_box_with_mask(draft, annotation, stated, canvas);
        return true;
    }
    if (cp_rect_empty(cp_annotation_extent(annotation))) {
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_EMPTY_OBJECT, "%s lies outside its image, so it is skipped",
                         name_of(draft, annotation).text);
        return false;
    }
    cp_annotation_set_box(annotation, reach);
    annotation->repaired = true;
    CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_BOX,
                     "%s: its box lies outside the image, so that of its mask is used",
                     name_of(draft, annotation).text);
    return true;
}
