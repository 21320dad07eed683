/* Two devices side by side, with twins of every array on them. */
#ifndef CD_MODEL_SELFTEST_RIG_H
#define CD_MODEL_SELFTEST_RIG_H

#include "base/memory.h"
#include "model/selftest/selftest.h"

enum { CD_REFERENCE, CD_TESTED, CD_SIDES, CD_MOST_TWINS = 48 };

/* Plain floats are a tensor of one pixel, with as many channels. */
typedef struct {
    cd_tensor on[CD_SIDES];
} cd_twin;

typedef struct {
    const cd_selftest *test;
    const char *group;
    cd_precision precision;
    cd_graph graph;
    cd_engine engines[CD_SIDES];
    cp_carver room[CD_SIDES]; /* for twins */
    cd_twin guards[CD_MOST_TWINS];
    size_t guard_count;
    float *host[CD_SIDES + 1]; /* each side's values, and one side's bytes */
    cp_random random;
    cp_error failure;
} cd_rig;

/* False if the group is not to run. The caller then builds the graph. */
bool cd_rig_begin(cd_rig *rig, const cd_selftest *test, const char *group, cd_precision precision);

/* With a `room`, the devices get that many bytes for twins, in place of a model. */
bool cd_rig_open(cd_rig *rig, cd_capacity capacity, size_t room);

/* Reports a failed device, or a write past a twin. */
void cd_rig_end(cd_rig *rig);

/* Both wait for their work. False if either has failed. */
bool cd_rig_wait(cd_rig *rig, cd_losses losses[CD_SIDES]);

/* These start as NaN, so that what is not written shows. */
cd_twin cd_twin_tensor(cd_rig *rig, cd_value value, cd_shape shape);
cd_twin cd_twin_floats(cd_rig *rig, size_t count);

/* Of floats that are there already. */
cd_twin cd_twin_of(float *reference, float *tested, size_t count);

/* With normal numbers that both precisions hold exactly, and zeros for padding. */
void cd_twin_fill(cd_rig *rig, cd_twin twin, double middle, double spread);
void cd_twin_copy_reference(cd_rig *rig, cd_twin twin);

/* The norm of the differences over that of the values. */
double cd_twin_overall(cd_rig *rig, cd_twin twin);

/* A few roundings in the rig's precision. */
double cd_rig_tolerance(const cd_rig *rig);
void cd_rig_report(const cd_rig *rig, const char *name, double deviation, double tolerance);
void cd_rig_compare(cd_rig *rig, const char *name, cd_twin twin);
void cd_rig_compare_losses(const cd_rig *rig, const cd_losses losses[CD_SIDES], double tolerance);

/* made_up_batch.c */
enum { CD_MADE_UP_LABELS = 3, CD_MADE_UP_INSTANCES = 96, CD_MADE_UP_MASK_BYTES = 16384 };

typedef struct {
    cp_batch view;
    char *block;
} cd_made_up_batch;

/* Ellipses on noise, some without masks. The second image is smaller than the batch, and a third is empty.
 * Free its block. */
bool cd_make_up_batch(cd_rig *rig, cd_shape shape, int instances, cd_made_up_batch *batch);
cd_capacity cd_made_up_capacity(cd_shape training, cd_shape predicting);
extern const cd_normalization cd_made_up_normalization;

void cd_test_operations(const cd_selftest *test, cd_precision precision);
void cd_test_updates(const cd_selftest *test);
void cd_test_losses(const cd_selftest *test, cd_precision precision);
void cd_test_prediction(const cd_selftest *test, cd_precision precision);
void cd_test_steps(const cd_selftest *test, cd_precision precision);

#endif
