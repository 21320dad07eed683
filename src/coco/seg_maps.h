/* A dataset's folder of semantic maps: one PNG of class numbers for each image. */
#ifndef CP_COCO_SEG_MAPS_H
#define CP_COCO_SEG_MAPS_H

#include "coco/dataset.h"
#include "image/decoder.h"

enum { CP_SEG_IGNORED = 255 };

/* Looks at the headers of these images' maps, and fails at one that is unusable. `decoder_bytes` becomes the
 * most that reading one takes. */
cp_status cp_seg_maps_probe(const cp_dataset *dataset, const uint32_t *images, size_t count, int threads,
                            size_t *decoder_bytes, cp_error *error);

/* Checks every value, and stores a byte for each pixel of the image unless `values` is NULL. */
cp_status cp_seg_map_read(const cp_dataset *dataset, const cp_image *image, cp_decoder *decoder,
                          uint8_t *values, cp_error *error);

/* Reads the maps of all usable images, and lists each that fails. */
cp_status cp_seg_maps_check(const cp_dataset *dataset, int threads, const cp_progress *progress,
                            cp_problems *faults, cp_error *error);

#endif
