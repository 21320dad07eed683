#include "transforms/pipeline.h"

#include "image/decoder.h"

const cp_pipeline cp_empty_pipeline = {.with_masks = true, .std = {1, 1, 1}};

/* The pixels that something of this size in the image can span in the sample. */
static cp_size largest_span(const cp_bounds *bounds, cp_size size)
{
    double width = size.width * bounds->max_scale_x + 2, height = size.height * bounds->max_scale_y + 2;
    return (cp_size){(int)CP_MIN(width, bounds->most.width), (int)CP_MIN(height, bounds->most.height)};
}

static cp_size size_of(cp_rect rect)
{
    return (cp_size){cp_rect_width(rect), cp_rect_height(rect)};
}

/* A box may be refitted to its mask, so either can be drawn. */
static cp_size largest_annotation(const cp_dataset *dataset, const cp_image *image)
{
    cp_size largest = {0, 0};
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_size size = size_of(
            cp_rect_union(cp_annotation_extent(annotation), cp_box_cover(cp_annotation_box(annotation))));
        largest = (cp_size){CP_MAX(largest.width, size.width), CP_MAX(largest.height, size.height)};
    }
    return largest;
}

static size_t packed_bytes(const cp_dataset *dataset, const cp_image *image, const cp_bounds *bounds,
                           int stride)
{
    size_t total = 0, largest = 0;
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        if (annotation->crowd || annotation->shape_kind == CP_SHAPE_NONE)
            continue;
        cp_size span = largest_span(bounds, size_of(cp_annotation_extent(annotation)));
        size_t bytes = cp_packed_bytes(
            (cp_rect){0, 0, cp_divide_up(span.width, stride), cp_divide_up(span.height, stride)});
        total = cp_size_add(total, bytes);
        largest = CP_MAX(largest, bytes);
    }
    return CP_MIN(total, cp_size_mul(largest, bounds->max_masks));
}

cp_worst_case cp_pipeline_worst_case(const cp_pipeline *pipeline, const cp_dataset *dataset,
                                     const cp_image *image, int mask_stride)
{
    cp_size size = {image->info.width, image->info.height}, largest = largest_annotation(dataset, image);
    cp_bounds bounds = {size, size, 1, 1, 1, 0, 0};
    for (uint32_t i = 0; i < image->count; i++)
        bounds.max_instances += !cp_image_annotation(dataset, image, i)->crowd;
    bounds.max_masks = pipeline->with_masks ? bounds.max_instances : 0;

    size_t raster_words = 0; /* any step may draw a mask */
    for (size_t i = 0; i <= pipeline->step_count; i++) {
        cp_size span = largest_span(&bounds, largest);
        raster_words = CP_MAX(raster_words, cp_raster_words(span.width, span.height));
        if (i < pipeline->step_count && pipeline->steps[i].op->bound)
            pipeline->steps[i].op->bound(&pipeline->steps[i], &bounds);
    }
    return (cp_worst_case){.size = bounds.most,
                           .source_width = size.width,
                           .annotations = image->count,
                           .instances = bounds.max_instances,
                           .packed_bytes = packed_bytes(dataset, image, &bounds, mask_stride),
                           .raster_words = raster_words,
                           .decoder_bytes = cp_decoder_bytes(&image->info),
                           .min_scale = bounds.min_scale};
}

void cp_worst_case_include(cp_worst_case *worst, const cp_worst_case *other)
{
    worst->size.width = CP_MAX(worst->size.width, other->size.width);
    worst->size.height = CP_MAX(worst->size.height, other->size.height);
    worst->source_width = CP_MAX(worst->source_width, other->source_width);
    worst->annotations = CP_MAX(worst->annotations, other->annotations);
    worst->instances = CP_MAX(worst->instances, other->instances);
    worst->packed_bytes = CP_MAX(worst->packed_bytes, other->packed_bytes);
    worst->raster_words = CP_MAX(worst->raster_words, other->raster_words);
    worst->decoder_bytes = CP_MAX(worst->decoder_bytes, other->decoder_bytes);
}

static const char *step_name(const cp_step *step)
{
    return step->op == &cp_op_custom ? step->custom.name : step->op->name;
}

cp_status cp_pipeline_plan(const cp_pipeline *pipeline, const cp_dataset *dataset, const cp_image *image,
                           cp_random random, cp_sample *sample, const char **rejected_by, cp_error *error)
{
    cp_sample_begin(sample, dataset, image, pipeline->with_masks);
    const char *last = "the pipeline";
    *rejected_by = NULL;
    for (size_t i = 0; i < pipeline->step_count && !sample->fault && !*rejected_by; i++) {
        const cp_step *step = &pipeline->steps[i];
        if (!step->op->apply)
            continue;
        last = step_name(step);
        sample->random = cp_random_fork(random, i);
        if (!step->op->apply(step, pipeline, sample))
            *rejected_by = last;
        cp_sample_tidy(sample);
    }
    if (!sample->fault && !*rejected_by)
        cp_sample_settle(sample);
    if (sample->fault)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: %s: %s", cp_dataset_text(dataset, image->path), last,
                       sample->fault);
    sample->counts.samples = 1;
    sample->counts.instances = (uint64_t)sample->labelled_count;
    for (int i = 0; i < sample->labelled_count; i++)
        sample->counts.box_only +=
            cp_sample_instance(sample, i)->shaped && !cp_sample_instance(sample, i)->has_mask;
    return CP_OK;
}
