/* bfloat16 as a storage type: arithmetic is done in float. */
#ifndef STAND_IN_CUDA_BF16_H
#define STAND_IN_CUDA_BF16_H

#include "stand_in_halves.h"

struct __nv_bfloat16 {
    __nv_bfloat16() = default;
    __nv_bfloat16(float value) : bits(stand_in_to_bfloat16(value))
    {
    }
    operator float() const
    {
        return stand_in_from_bfloat16(bits);
    }

  private:
    uint16_t bits;
};

#endif
