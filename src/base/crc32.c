/* libdeflate's is several times as fast. zlib is there wherever libpng is. */
#include "base/crc32.h"

#ifdef CP_HAVE_LIBDEFLATE
#include <libdeflate.h>
#else
#include <zlib.h>
#endif

uint32_t cp_crc32(uint32_t crc, const void *bytes, size_t length)
{
#ifdef CP_HAVE_LIBDEFLATE
    return libdeflate_crc32(crc, bytes, length);
#else
    return (uint32_t)crc32_z(crc, bytes, length);
#endif
}
