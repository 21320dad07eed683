#include "base/random.h"

#include <math.h>

double cp_random_normal(cp_random *random)
{
    double radius = sqrt(-2 * log(1 - cp_random_unit(random)));
    return radius * cos(2 * CP_PI * cp_random_unit(random));
}

/* A Feistel network permutes a power of four; walking its cycles restricts that to `count`. */
uint32_t cp_random_permute(cp_random key, uint32_t index, uint32_t count)
{
    enum { ROUNDS = 8, FEWEST_HALF_BITS = 3 }; /* narrower networks shuffle unevenly */
    int half_bits = FEWEST_HALF_BITS;
    while ((uint64_t)1 << 2 * half_bits < count)
        half_bits++;
    uint32_t half_mask = (1U << half_bits) - 1;
    do {
        uint32_t left = index >> half_bits, right = index & half_mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint32_t next = left ^ ((uint32_t)cp_random_fork(key, round << 32 | right).state & half_mask);
            left = right;
            right = next;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}
