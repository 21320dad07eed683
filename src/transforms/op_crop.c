#include "transforms/op.h"

enum { SIZE, TYPE, ALLOW_EMPTY, RECOMPUTE_BOXES, CLIP_BOXES };
enum { ABSOLUTE, ABSOLUTE_RANGE, RELATIVE, RELATIVE_RANGE };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    const double *size = step->values[SIZE].numbers;
    int type = cp_arg_int(step, TYPE);
    if (type >= RELATIVE)
        return size[0] > 1 || size[1] > 1 ? "a relative crop_size is at most 1" : NULL;
    if (size[0] != floor(size[0]) || size[1] != floor(size[1]))
        return "an absolute crop_size is in whole pixels; for shares of the image, set crop_type to relative";
    return type == ABSOLUTE_RANGE && size[0] > size[1] ? "put the smaller number of crop_size first" : NULL;
}

/* `draw` runs from 0, the least that a side can be, to 1. `axis` is 0 for the width. */
static int crop_side(const cp_step *step, int axis, int side, double draw)
{
    const double *size = step->values[SIZE].numbers;
    int type = cp_arg_int(step, TYPE);
    double length = size[axis];
    if (type == ABSOLUTE_RANGE) {
        double least = CP_MIN(side, size[0]), most = CP_MIN(side, size[1]);
        length = CP_MIN(least + draw * (most - least + 1), most);
    } else if (type == RELATIVE) {
        length = side * size[axis] + 0.5;
    } else if (type == RELATIVE_RANGE) { /* MMDetection reads this type alone as (height, width) */
        length = side * (size[!axis] + draw * (1 - size[!axis])) + 0.5;
    }
    return (int)CP_CLAMP(length, 1, side);
}

/* Most of a slide may be empty, so a crop that must show an instance is placed over a random one. */
static void move_onto_an_instance(cp_sample *sample, cp_size size, int *x, int *y)
{
    const cp_image *image = sample->origin.image;
    uint32_t number = (uint32_t)cp_random_int(&sample->random, 0, (int)image->count - 1);
    cp_box box = cp_annotation_box(cp_image_annotation(sample->origin.dataset, image, number));
    cp_point center =
        cp_affine_apply(sample->layers->map, (cp_point){(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2});
    int left = cp_floor(center.x) - cp_random_int(&sample->random, 0, size.width - 1);
    int top = cp_floor(center.y) - cp_random_int(&sample->random, 0, size.height - 1);
    *x = CP_CLAMP(left, 0, sample->width - size.width);
    *y = CP_CLAMP(top, 0, sample->height - size.height);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    int width = crop_side(step, 0, sample->width, cp_sample_random(sample));
    int height = crop_side(step, 1, sample->height, cp_sample_random(sample));
    int x = cp_random_int(&sample->random, 0, sample->width - width);
    int y = cp_random_int(&sample->random, 0, sample->height - height);
    if (sample->deferred && !cp_arg_int(step, ALLOW_EMPTY))
        move_onto_an_instance(sample, (cp_size){width, height}, &x, &y);
    cp_sample_crop_to(sample, (cp_rect){x, y, x + width, y + height}, cp_arg_int(step, CLIP_BOXES));
    if (cp_arg_int(step, RECOMPUTE_BOXES))
        cp_sample_fit_boxes(sample);
    else if (!cp_arg_int(step, ALLOW_EMPTY))
        cp_sample_drop_unseen(sample);
    return sample->labelled_count || cp_arg_int(step, ALLOW_EMPTY);
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    bounds->least =
        (cp_size){crop_side(step, 0, bounds->least.width, 0), crop_side(step, 1, bounds->least.height, 0)};
    bounds->most =
        (cp_size){crop_side(step, 0, bounds->most.width, 1), crop_side(step, 1, bounds->most.height, 1)};
}

const cp_op cp_op_random_crop = {
    .name = "RandomCrop",
    .help = "Crops at random. Masks are clipped, and instances with no pixel left are removed.",
    .args =
        (const cp_arg[]){
            [SIZE] = {"crop_size", CP_ARG_PAIR, .min = 0.001, .max = CP_MAX_SIDE, .required = true,
                      .help = "width and height; for absolute_range, the min and max of both; for "
                              "relative_range, the min height and width"},
            [TYPE] = {"crop_type", CP_ARG_CHOICE, "\"absolute\"",
                      .choices = CP_CHOICES("absolute", "absolute_range", "relative", "relative_range"),
                      .help = "pixels, or fractions of the image"},
            [ALLOW_EMPTY] = {"allow_negative_crop", CP_ARG_BOOL, "false",
                             .help = "if false, a crop without instances is drawn again"},
            [RECOMPUTE_BOXES] = {"recompute_bbox", CP_ARG_BOOL, "false",
                                 .help = "fit each box to the pixels of its mask"},
            [CLIP_BOXES] = {"bbox_clip_border", CP_ARG_BOOL, "true", .help = "clip boxes to the crop"},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_CROPPED_INSTANCES,
    .apply = apply,
    .bound = bound,
};
