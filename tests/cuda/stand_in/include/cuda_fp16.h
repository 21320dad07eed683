/* float16 as a storage type: arithmetic is done in float. */
#ifndef STAND_IN_CUDA_FP16_H
#define STAND_IN_CUDA_FP16_H

#include "stand_in_halves.h"

struct __half {
    __half() = default;
    __half(float value) : bits(stand_in_to_half(value))
    {
    }
    operator float() const
    {
        return stand_in_from_half(bits);
    }

  private:
    uint16_t bits;
};

#endif
