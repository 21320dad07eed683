/* out[y, x] = the largest of in[s y + dy, s x + dx] for |dy|, |dx| <= kernel / 2, within the map.
 * Of equal values the first takes the gradient, as in PyTorch. */
#ifndef CD_MODEL_OPS_MAX_POOL_H
#define CD_MODEL_OPS_MAX_POOL_H

typedef struct {
    int kernel, stride;
} cd_max_pool_settings;

#endif
