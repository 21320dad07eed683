/* An open image file, while its header is read. */
#ifndef CP_IMAGE_IMAGE_FILE_H
#define CP_IMAGE_IMAGE_FILE_H

#include <sys/types.h>

#include "base/error.h"

typedef struct {
    int descriptor;
    off_t size;
    const char *path;
    cp_error *error;
    bool may_be_cut; /* a probe sets this if only decoding can tell whether all pixels are there */
} cp_image_file;

/* False unless all of the bytes are there. */
bool cp_image_file_read(const cp_image_file *file, off_t offset, uint8_t *bytes, size_t length);

/* The offset of the last `mark` from `from` on, or -1. */
off_t cp_image_file_find_last(const cp_image_file *file, off_t from, const char *mark);

uint32_t cp_read_uint(const uint8_t *bytes, int length, bool big_endian);

/* `start` to `end` is an EXIF block, with or without JPEG's "Exif" before it. 0 if it does not say. */
uint8_t cp_exif_orientation(const cp_image_file *file, off_t start, off_t end);

/* Both fill the file's `error` and return CP_ERROR_DATA. */
cp_status cp_refuse_image(const cp_image_file *file, const char *reason);
cp_status cp_refuse_image_format(const cp_image_file *file, const char *format);

#endif
