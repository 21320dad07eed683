/* Random numbers that derive from keys rather than from history (SplitMix64). Saved loader states rely on
 * these exact sequences. */
#ifndef CP_BASE_RANDOM_H
#define CP_BASE_RANDOM_H

#include "base/numbers.h"

typedef struct {
    uint64_t state;
} cp_random;

CP_ANYWHERE uint64_t cp_random_bits(cp_random *random)
{
    uint64_t z = random->state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

/* An independent stream for each key. */
CP_ANYWHERE cp_random cp_random_fork(cp_random parent, uint64_t key)
{
    cp_random mixed = {cp_random_bits(&parent) ^ key};
    return (cp_random){cp_random_bits(&mixed)};
}

/* In [0, 1). */
static inline double cp_random_unit(cp_random *random)
{
    return (double)(cp_random_bits(random) >> 11) * 0x1p-53;
}

static inline double cp_random_between(cp_random *random, double low, double high)
{
    return low + cp_random_unit(random) * (high - low);
}

/* Both ends included. */
static inline int cp_random_int(cp_random *random, int low, int high)
{
    return low + (int)(cp_random_unit(random) * ((double)high - low + 1));
}

/* Standard normal. */
double cp_random_normal(cp_random *random);

/* Item `index` of a shuffle of 0 to count - 1, without storing the shuffle. */
uint32_t cp_random_permute(cp_random key, uint32_t index, uint32_t count);

#endif
