/* Compresses a picture as a JPEG and decodes it again, in memory that was set aside beforehand. */
#ifndef CP_IMAGE_RECOMPRESS_H
#define CP_IMAGE_RECOMPRESS_H

#include "base/memory.h"
#include "image/picture.h"

/* The file takes no more than the picture would with this many more columns and rows. */
enum { CP_RECOMPRESS_MARGIN = 48 };

typedef struct cp_recompressor cp_recompressor;

cp_recompressor *cp_recompressor_carve(cp_carver *carver, size_t widest);

/* False if memory runs out. Close it either way; that takes NULL too. */
bool cp_recompressor_open(cp_recompressor *codec);
void cp_recompressor_close(cp_recompressor *codec);

/* In place, on interleaved RGB, with colour subsampled 4:2:0. `file` is overwritten. */
cp_status cp_recompress(cp_recompressor *codec, const cp_picture *picture, int quality,
                        const cp_picture *file, cp_error *error);

#endif
