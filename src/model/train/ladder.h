/* The ways to train in less memory, fastest first: gradient checkpointing, half precision, micro-batches, and
 * the CPU in place of a GPU. Each combination is a rung. */
#ifndef CD_MODEL_TRAIN_LADDER_H
#define CD_MODEL_TRAIN_LADDER_H

#include "model/runtime/device_choice.h"

typedef struct {
    cd_recompute recompute;
    cd_precision precision;
    int micro_batch; /* the images that go through the network together */
    bool on_cpu;     /* in place of the GPU that `auto` chose */
    char name[96];
} cd_rung;

/* A batch can be halved 31 times, on each of two devices. */
enum { CD_MOST_RUNGS = 2 * (2 * CD_RECOMPUTE_LEVELS + 31) };

/* The first rungs are the levels of cd_recompute, on the chosen device and with the whole batch. */
typedef struct {
    cd_rung rungs[CD_MOST_RUNGS];
    int count;
} cd_ladder;

void cd_list_rungs(cd_ladder *ladder, const cd_device_choice *device, int batch_size);

/* 0 if `name` is NULL or no rung's. */
int cd_find_rung(const cd_ladder *ladder, const char *name);

#endif
