#ifndef CP_BASE_CRC32_H
#define CP_BASE_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* The CRC of gzip and PNG. `crc` is that of the bytes before these, or 0. */
uint32_t cp_crc32(uint32_t crc, const void *bytes, size_t length);

#endif
