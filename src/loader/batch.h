/* One reusable batch: its buffers, and the work of filling them. Samples are planned, the batch is laid out
 * from their sizes and counts, and then they are rendered; samples may go to different threads. */
#ifndef CP_LOADER_BATCH_H
#define CP_LOADER_BATCH_H

#include "loader/workbench.h"

enum { CP_MOST_FAILURES = 64 }; /* in one sample, which may mix many images */

typedef struct {
    cp_sample_request request;
    cp_sample plan;
    cp_mask_store kept;
    int attempt;
    bool planned;
    cp_error failure; /* of the last stage, if its status is set */
    bool fatal;       /* replacing the image would not mend that failure */
    const cp_image *failed_image;
    uint32_t failed[CP_MOST_FAILURES]; /* the images that have failed; `request` has their count */
    cp_error first_failure;
} cp_batch_sample;

typedef struct {
    cp_batch view; /* what the caller sees */
    const cp_batch_format *format;
    cp_position start;
    cp_batch_sample *samples;

    char *images;
    uint8_t *ignore, *masks, *has_mask, *semantic;
    int32_t *sizes, *image_index, *offsets, *labels, *annotation_index, *mask_rects;
    float *to_source, *boxes, *centers, *areas, *rotated_boxes;
    cp_keypoint *keypoints;
    uint64_t *mask_offsets;
    void *block;
    size_t block_bytes;
} cp_batch_buffer;

size_t cp_batch_buffer_bytes(const cp_batch_format *format);
cp_status cp_batch_buffer_init(cp_batch_buffer *batch, const cp_batch_format *format, cp_error *error);
void cp_batch_buffer_free(cp_batch_buffer *batch);

void cp_batch_begin(cp_batch_buffer *batch, cp_epoch_order *order, cp_position start, int size,
                    bool last_in_epoch);
void cp_batch_plan_sample(cp_batch_buffer *batch, int index, cp_workbench *bench);
cp_status cp_batch_lay_out(cp_batch_buffer *batch, cp_error *error);
void cp_batch_render_sample(cp_batch_buffer *batch, int index, cp_workbench *bench);

/* Sets `again` if an image failed and was replaced; the batch then starts over from planning. */
cp_status cp_batch_conclude(cp_batch_buffer *batch, bool *again, cp_error *error);

#endif
