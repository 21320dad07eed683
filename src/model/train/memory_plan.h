/* The ways to train in less memory, fastest first, and the choice among them. */
#ifndef CD_MODEL_TRAIN_MEMORY_PLAN_H
#define CD_MODEL_TRAIN_MEMORY_PLAN_H

#include "model/graph/recompute.h"
#include "model/graph/tensor.h"

typedef struct {
    cd_recompute recompute;
    cd_precision precision;
    int micro_batch; /* the images that go through the network together */
    bool on_cpu;     /* in the place of the GPU that `auto` chose */
    char name[96];
} cd_rung;

/* A batch can be halved 31 times, on each of two devices. */
enum { CD_MOST_RUNGS = 2 * (2 * CD_RECOMPUTE_LEVELS + 31) };

typedef struct {
    cd_rung rungs[CD_MOST_RUNGS];
    int count, taken;
} cd_ladder;

/* What a rung would need. */
typedef struct {
    size_t host_bytes, device_bytes;
    bool fits;
} cd_need;

#endif
