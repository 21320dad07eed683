#include "loader/batch.h"

#include <string.h>

#include "base/memory.h"
#include "transforms/covers.h"
#include "transforms/keypoints.h"

static size_t image_bytes(const cp_batch_format *format, int width, int height)
{
    return (size_t)width * (size_t)height * 3 * (format->pixel_type == CP_FLOAT32 ? sizeof(float) : 1);
}

static size_t semantic_bytes(const cp_batch_format *format, int width, int height)
{
    const cp_pipeline *pipeline = format->sampler.pipeline;
    return (size_t)cp_semantic_side(pipeline, width) * (size_t)cp_semantic_side(pipeline, height);
}

static size_t largest_plane(const cp_batch_format *format)
{
    int stride = format->options.mask_stride;
    return (size_t)cp_strided_length(format->worst.size.width, stride) *
           (size_t)cp_strided_length(format->worst.size.height, stride);
}

static size_t sample_mask_capacity(const cp_batch_format *format)
{
    bool dense = format->options.mask_format == CP_MASKS_DENSE;
    return dense ? cp_size_mul(format->worst.instances, largest_plane(format)) : format->worst.packed_bytes;
}

static size_t keypoint_count(const cp_batch_format *format)
{
    return format->sampler.dataset->keypoints.most;
}

static size_t carve(cp_batch_buffer *batch, const cp_batch_format *format, void *block)
{
    const cp_worst_case *worst = &format->worst;
    size_t samples = (size_t)format->options.batch_size, instances = cp_size_mul(samples, worst->instances);
    cp_carver carver = {.base = block};
    batch->images = cp_carve(&carver, samples, image_bytes(format, worst->size.width, worst->size.height));
    batch->ignore = cp_carve(&carver, samples, largest_plane(format));
    CP_CARVE(&carver, batch->sizes, 2 * samples);
    CP_CARVE(&carver, batch->to_source, 6 * samples);
    CP_CARVE(&carver, batch->image_index, samples);
    CP_CARVE(&carver, batch->offsets, samples + 1);
    CP_CARVE(&carver, batch->boxes, 4 * instances);
    CP_CARVE(&carver, batch->labels, instances);
    CP_CARVE(&carver, batch->annotation_index, instances);
    CP_CARVE(&carver, batch->has_mask, instances);
    CP_CARVE(&carver, batch->centers, 2 * instances);
    CP_CARVE(&carver, batch->areas, instances);
    CP_CARVE(&carver, batch->mask_rects, 4 * instances);
    CP_CARVE(&carver, batch->mask_offsets, instances + 1);
    if (format->options.rotated_boxes)
        CP_CARVE(&carver, batch->rotated_boxes, 5 * instances);
    if (keypoint_count(format))
        CP_CARVE(&carver, batch->keypoints, cp_size_mul(instances, keypoint_count(format)));
    if (format->sampler.pipeline->with_semantic)
        batch->semantic =
            cp_carve(&carver, samples, semantic_bytes(format, worst->size.width, worst->size.height));
    CP_CARVE(&carver, batch->samples, samples);
    size_t kept_words = format->sampler.pipeline->with_masks
                            ? cp_mask_store_words(worst->size.width, worst->size.height, worst->instances)
                            : 0;
    for (size_t i = 0; i < samples; i++) {
        cp_batch_sample measuring, *sample = block ? &batch->samples[i] : &measuring;
        cp_sample_carve(&sample->plan, &carver, worst->room);
        CP_CARVE(&carver, sample->kept.words, kept_words);
        sample->kept.capacity = kept_words;
    }
    batch->masks = cp_carve(&carver, samples, sample_mask_capacity(format));
    return instances > INT32_MAX ? SIZE_MAX : carver.used;
}

size_t cp_batch_buffer_bytes(const cp_batch_format *format)
{
    return cp_pages_size(carve(&(cp_batch_buffer){0}, format, NULL));
}

cp_status cp_batch_buffer_init(cp_batch_buffer *batch, const cp_batch_format *format, cp_error *error)
{
    *batch = (cp_batch_buffer){.format = format, .block_bytes = cp_batch_buffer_bytes(format)};
    batch->block = cp_pages_alloc(batch->block_bytes);
    if (!batch->block)
        return cp_fail(error, CP_ERROR_MEMORY,
                       "out of memory for a batch of %s; use a smaller batch, or set a memory budget",
                       cp_format_size(batch->block_bytes).text);
    carve(batch, format, batch->block);
    batch->view = (cp_batch){.pixel_type = format->pixel_type,
                             .images = batch->images,
                             .sizes = batch->sizes,
                             .to_source = batch->to_source,
                             .image_index = batch->image_index,
                             .ignore = batch->ignore,
                             .offsets = batch->offsets,
                             .boxes = batch->boxes,
                             .labels = batch->labels,
                             .annotation_index = batch->annotation_index,
                             .has_mask = batch->has_mask,
                             .centers = batch->centers,
                             .areas = batch->areas,
                             .mask_format = format->options.mask_format,
                             .masks = batch->masks,
                             .mask_rects = batch->mask_rects,
                             .mask_offsets = batch->mask_offsets,
                             .semantic = batch->semantic,
                             .rotated_boxes = batch->rotated_boxes,
                             .keypoints = (const float *)batch->keypoints,
                             .keypoint_count = (int)keypoint_count(format)};
    return CP_OK;
}

void cp_batch_buffer_free(cp_batch_buffer *batch)
{
    cp_pages_free(batch->block, batch->block_bytes);
}

void cp_batch_begin(cp_batch_buffer *batch, cp_epoch_order *order, cp_position start, int size,
                    bool last_in_epoch)
{
    batch->start = start;
    batch->view.epoch = start.epoch;
    batch->view.size = size;
    batch->view.last_in_epoch = last_in_epoch;
    for (cp_batch_sample *sample = batch->samples; sample < batch->samples + size; sample++) {
        sample->request = cp_epoch_request(order, start, size, (int)(sample - batch->samples));
        sample->request.failed = sample->failed;
        sample->attempt = 0;
        sample->planned = sample->fatal = false;
    }
}

void cp_batch_plan_sample(cp_batch_buffer *batch, int index, cp_workbench *bench)
{
    cp_batch_sample *sample = &batch->samples[index];
    if (sample->planned)
        return;
    cp_workspace *workspace = &bench->renderer.workspace;
    sample->plan.workspace = workspace;
    sample->kept.used = 0;
    workspace->kept = &sample->kept;
    sample->failure.status = cp_sampler_plan_request(&batch->format->sampler, &sample->request,
                                                     &sample->attempt, &sample->plan, &sample->failure);
    workspace->kept = NULL;
    const cp_loader_options *options = &batch->format->options;
    if (sample->failure.status == CP_OK && options->rotated_boxes && options->keep_angles)
        cp_drop_unseen_shapes(&bench->hull, &sample->plan);
    sample->plan.counts.replaced = sample->request.failed_count;
    sample->planned = true;
}

static void describe_instance(cp_batch_buffer *batch, const cp_sample *plan, int number, size_t i)
{
    const cp_instance *instance = cp_sample_instance(plan, number);
    cp_box box = instance->box;
    bool has_mask = instance->has_mask;
    cp_rect rect =
        has_mask ? cp_rect_strided(instance->mask.extent, batch->format->options.mask_stride) : (cp_rect){0};
    cp_sample_box(plan, number, batch->boxes + 4 * i);
    batch->labels[i] = (int32_t)instance->annotation->label;
    batch->annotation_index[i] = (int32_t)(instance->annotation - plan->origin.dataset->annotations);
    batch->has_mask[i] = has_mask;
    batch->centers[2 * i] = (float)(has_mask ? instance->mask.center_x : (box.x1 + box.x2) / 2);
    batch->centers[2 * i + 1] = (float)(has_mask ? instance->mask.center_y : (box.y1 + box.y2) / 2);
    batch->areas[i] = has_mask ? (float)instance->mask.area : 0;
    memcpy(batch->mask_rects + 4 * i,
           (int32_t[]){rect.x1, rect.y1, cp_rect_width(rect), cp_rect_height(rect)}, 4 * sizeof(int32_t));
    size_t plane = (size_t)batch->view.mask_width * (size_t)batch->view.mask_height;
    batch->mask_offsets[i + 1] =
        batch->mask_offsets[i] + (batch->view.mask_format == CP_MASKS_DENSE ? plane : cp_packed_bytes(rect));
}

static void describe_sample(cp_batch_buffer *batch, size_t index)
{
    const cp_sample *plan = &batch->samples[index].plan;
    cp_affine back = cp_affine_inverse(plan->layers[0].map);
    /* Adding zero turns a negative zero into a plain one. */
    float matrix[6] = {(float)back.xx + 0, (float)back.xy + 0, (float)back.x0 + 0,
                       (float)back.yx + 0, (float)back.yy + 0, (float)back.y0 + 0};
    memcpy(batch->to_source + 6 * index, matrix, sizeof matrix);
    batch->sizes[2 * index] = plan->height;
    batch->sizes[2 * index + 1] = plan->width;
    batch->image_index[index] = (int32_t)(plan->origin.image - plan->origin.dataset->images);
    batch->offsets[index + 1] = batch->offsets[index] + plan->labelled_count;
    for (int i = 0; i < plan->labelled_count; i++)
        describe_instance(batch, plan, i, (size_t)batch->offsets[index] + (size_t)i);
}

static cp_status refuse_overflow(const cp_sample *plan, cp_error *error)
{
    return cp_fail(
        error, CP_ERROR_ARGUMENT,
        "%s: the sample outgrew the worst case that the transforms declare; raise the max_scale of your own",
        cp_dataset_text(plan->origin.dataset, plan->origin.image->path));
}

cp_status cp_batch_lay_out(cp_batch_buffer *batch, cp_error *error)
{
    const cp_batch_format *format = batch->format;
    cp_batch *view = &batch->view;
    view->width = view->height = 0;
    for (const cp_batch_sample *sample = batch->samples; sample < batch->samples + view->size; sample++) {
        const cp_sample *plan = &sample->plan;
        if (sample->failure.status != CP_OK)
            return cp_fail(error, sample->failure.status, "%s", sample->failure.message);
        if (plan->width > format->worst.size.width || plan->height > format->worst.size.height ||
            (size_t)plan->labelled_count > format->worst.instances)
            return refuse_overflow(plan, error);
        view->width = CP_MAX(view->width, plan->width);
        view->height = CP_MAX(view->height, plan->height);
    }
    view->mask_width = cp_strided_length(view->width, format->options.mask_stride);
    view->mask_height = cp_strided_length(view->height, format->options.mask_stride);
    if (batch->semantic) {
        view->semantic_width = cp_semantic_side(format->sampler.pipeline, view->width);
        view->semantic_height = cp_semantic_side(format->sampler.pipeline, view->height);
    }
    batch->offsets[0] = 0;
    batch->mask_offsets[0] = 0;
    for (size_t i = 0; i < (size_t)view->size; i++) {
        describe_sample(batch, i);
        if (batch->mask_offsets[batch->offsets[i + 1]] - batch->mask_offsets[batch->offsets[i]] >
            sample_mask_capacity(format))
            return refuse_overflow(&batch->samples[i].plan, error);
    }
    view->instance_count = batch->offsets[view->size];
    return CP_OK;
}

static void render_masks(cp_batch_buffer *batch, int index)
{
    cp_sample *plan = &batch->samples[index].plan;
    int stride = batch->format->options.mask_stride;
    size_t width = (size_t)batch->view.mask_width, plane = width * (size_t)batch->view.mask_height;
    bool dense = batch->view.mask_format == CP_MASKS_DENSE;
    cp_sample_begin_sweep(plan);
    for (int i = plan->labelled_count - 1; i >= 0; i--) {
        const cp_instance *instance = cp_sample_instance(plan, i);
        uint8_t *mask = batch->masks + batch->mask_offsets[batch->offsets[index] + i];
        if (dense)
            memset(mask, 0, plane);
        if (!instance->has_mask)
            continue;
        cp_bitmap bitmap = cp_instance_draw(plan, instance, cp_sample_canvas(plan));
        if (dense)
            cp_bitmap_stamp(&bitmap, stride, mask, width);
        else
            cp_bitmap_pack(&bitmap, stride, mask);
    }
    uint8_t *ignore = memset(batch->ignore + (size_t)index * plane, 0, plane);
    cp_sample_begin_sweep(plan);
    for (int i = plan->instance_count - 1; i >= 0; i--) {
        if (plan->instances[i].state == CP_IGNORED) {
            cp_bitmap bitmap = cp_instance_draw(plan, &plan->instances[i], cp_sample_canvas(plan));
            cp_bitmap_stamp(&bitmap, stride, ignore, width);
        }
    }
}

static void fit_rotated_boxes(cp_batch_buffer *batch, int index, const cp_workbench *bench)
{
    cp_sample *plan = &batch->samples[index].plan;
    float *boxes = batch->rotated_boxes + 5 * (size_t)batch->offsets[index];
    bool keep_angles = batch->format->options.keep_angles;
    cp_sample_begin_sweep(plan);
    for (int i = plan->labelled_count - 1; i >= 0; i--)
        cp_rotated_box(&bench->hull, plan, cp_sample_instance(plan, i), keep_angles, boxes + 5 * (size_t)i);
}

static void move_keypoints(cp_batch_buffer *batch, int index)
{
    const cp_sample *plan = &batch->samples[index].plan;
    size_t most = keypoint_count(batch->format);
    for (int i = 0; i < plan->labelled_count; i++) {
        cp_keypoint *points = batch->keypoints + (size_t)(batch->offsets[index] + i) * most;
        size_t count = cp_instance_keypoints(plan, cp_sample_instance(plan, i), points);
        memset(points + count, 0, (most - count) * sizeof *points);
    }
}

static void render_semantic(cp_batch_buffer *batch, int index, const cp_workbench *bench)
{
    const cp_batch *view = &batch->view;
    cp_batch_sample *sample = &batch->samples[index];
    uint8_t *plane =
        batch->semantic + (size_t)index * semantic_bytes(batch->format, view->width, view->height);
    sample->failure.status = cp_semantic_render(
        &bench->semantic, batch->format->sampler.pipeline, &sample->plan, bench->renderer.decoder, plane,
        (cp_size){view->semantic_width, view->semantic_height}, &sample->failure);
    sample->fatal = sample->failure.status != CP_OK;
}

void cp_batch_render_sample(cp_batch_buffer *batch, int index, cp_workbench *bench)
{
    const cp_batch_format *format = batch->format;
    cp_batch_sample *sample = &batch->samples[index];
    size_t offset = (size_t)index * image_bytes(format, batch->view.width, batch->view.height);
    cp_render_target target = {.pixels = batch->images + offset,
                               .width = batch->view.width,
                               .height = batch->view.height,
                               .type = format->pixel_type,
                               .layout = format->options.layout,
                               .order = format->options.channel_order};
    sample->failure.status = cp_render(&bench->renderer, &sample->plan, &target, &sample->failure);
    sample->failed_image = bench->renderer.failed_image;
    if (sample->failure.status != CP_OK)
        return;
    render_masks(batch, index);
    if (batch->rotated_boxes)
        fit_rotated_boxes(batch, index, bench);
    if (batch->keypoints)
        move_keypoints(batch, index);
    if (batch->semantic)
        render_semantic(batch, index, bench);
}

cp_status cp_batch_conclude(cp_batch_buffer *batch, bool *again, cp_error *error)
{
    *again = false;
    for (cp_batch_sample *sample = batch->samples; sample < batch->samples + batch->view.size; sample++) {
        if (sample->plan.fault && sample->failure.status == CP_OK)
            return refuse_overflow(&sample->plan, error);
        if (sample->failure.status == CP_OK)
            continue;
        if (sample->fatal || sample->plan.fault)
            return cp_fail(error, sample->failure.status, "%s", sample->failure.message);
        if (batch->format->options.strict)
            return cp_fail(error, sample->failure.status, "%s; replace the file", sample->failure.message);
        if (sample->request.failed_count == CP_MOST_FAILURES)
            return cp_fail(error, sample->failure.status,
                           "%s; the %d images tried before it failed too, so check the image folder",
                           sample->failure.message, CP_MOST_FAILURES);
        if (!sample->request.failed_count)
            sample->first_failure = sample->failure;
        const cp_origin *origin = &sample->plan.origin;
        sample->failed[sample->request.failed_count++] =
            (uint32_t)(sample->failed_image - origin->dataset->images);
        if (sample->failed_image == origin->image) /* a partner in a mix is replaced alone */
            sample->attempt = cp_sampler_replacement(sample->attempt);
        sample->planned = false;
        *again = true;
    }
    return CP_OK;
}

void cp_batch_expand_mask(const cp_batch *batch, int instance, uint8_t *dense)
{
    size_t width = (size_t)batch->mask_width, plane = width * (size_t)batch->mask_height;
    const uint8_t *mask = batch->masks + batch->mask_offsets[instance];
    if (batch->mask_format == CP_MASKS_DENSE) {
        memcpy(dense, mask, plane);
        return;
    }
    memset(dense, 0, plane);
    const int32_t *rect = batch->mask_rects + 4 * (size_t)instance;
    for (int y = 0; y < rect[3]; y++, mask += cp_divide_up(rect[2], 8)) {
        uint8_t *row = dense + (size_t)(rect[1] + y) * width + rect[0];
        for (int x = 0; x < rect[2]; x++)
            row[x] = mask[x / 8] >> x % 8 & 1;
    }
}
