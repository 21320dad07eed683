/* Two devices side by side, with pairs of every array on them. */
#ifndef CD_MODEL_SELFTEST_HARNESS_H
#define CD_MODEL_SELFTEST_HARNESS_H

#include "base/memory.h"
#include "model/families/families.h"
#include "model/selftest/selftest.h"

enum { CD_REFERENCE, CD_TESTED, CD_SIDES, CD_MOST_PAIRS = 48 };

/* Plain floats are a tensor of one pixel, with as many channels. */
typedef struct {
    cd_tensor on[CD_SIDES];
} cd_pair;

typedef struct {
    const cd_selftest *test;
    const char *group;
    cd_precision precision;
    cd_graph graph;
    cd_engine engines[CD_SIDES];
    cp_carver room[CD_SIDES]; /* for pairs */
    cd_pair guards[CD_MOST_PAIRS];
    size_t guard_count;
    float *host[CD_SIDES + 1]; /* each side's values, and one side's bytes */
    size_t host_floats;        /* in each of those; raise it before opening for a larger tensor */
    cp_random random;
    cp_error failure;
} cd_harness;

static inline const char *cd_tested_precision(const cd_selftest *test, cd_precision precision)
{
    return test->tf32 ? "tf32" : cd_precision_names[precision];
}

/* False if the group is not to run. The caller then builds the graph. */
bool cd_harness_begin(cd_harness *harness, const cd_selftest *test, const char *group,
                      cd_precision precision);

/* Begins a harness for each family's smallest model, in the group "WHAT of MODEL". `run` must end it. */
void cd_test_each_family(const cd_selftest *test, cd_precision precision, const char *what,
                         void (*run)(cd_harness *harness, const cd_model *model));

/* Builds the model into the harness's graph, with its family's small settings. */
bool cd_harness_build(cd_harness *harness, const cd_model *model);

/* With a `room`, the devices get that many bytes for pairs, in place of a model. */
bool cd_harness_open(cd_harness *harness, cd_capacity capacity, size_t room);

/* Reports a failed device, or a write past a pair. */
void cd_harness_end(cd_harness *harness);

/* As cp_alloc, but a failure also fails the harness. */
void *cd_harness_alloc(cd_harness *harness, size_t count, size_t size);

/* Starts one pass of each side's call. */
void cd_harness_run(cd_harness *harness, const cd_call calls[CD_SIDES], cd_shape shape, bool backward);

/* Both wait for their work. False if either has failed. */
bool cd_harness_wait(cd_harness *harness, cd_losses losses[CD_SIDES]);

/* These start as NaN, so that what is not written shows. */
cd_pair cd_pair_value(cd_harness *harness, int value, cd_shape shape);
cd_pair cd_pair_image(cd_harness *harness, cd_shape shape);
cd_pair cd_pair_floats(cd_harness *harness, size_t count);

/* Wraps floats that are on the devices already. */
cd_pair cd_pair_of(float *reference, float *tested, size_t count);
cd_pair cd_pair_weights(cd_harness *harness, size_t first, size_t end);

/* Fills it with random numbers that both precisions hold exactly, and with zeros for padding. */
void cd_pair_fill(cd_harness *harness, cd_pair pair, double middle, double spread);
cd_pair cd_random_floats(cd_harness *harness, size_t count, double middle, double spread);
void cd_pair_round(cd_harness *harness, cd_pair pair, float step);
void cd_pair_copy_reference(cd_harness *harness, cd_pair pair);
void cd_pair_copy_tested(cd_harness *harness, cd_pair pair);
void cd_pair_double_reference(cd_harness *harness, cd_pair pair);

/* The largest difference over the largest value. */
double cd_pair_worst(cd_harness *harness, cd_pair pair);

/* The norm of the differences over that of the values. */
double cd_pair_overall(cd_harness *harness, cd_pair pair);

/* A few roundings in the harness's precision. */
double cd_harness_tolerance(const cd_harness *harness);
void cd_harness_report(const cd_harness *harness, const char *name, double deviation, double tolerance);
void cd_harness_compare(cd_harness *harness, const char *name, cd_pair pair);
void cd_harness_compare_losses(const cd_harness *harness, const cd_losses losses[CD_SIDES], double tolerance);

/* guards.c */

/* A NaN in every precision, and another for each number, so that one guard copied over the next shows. */
uint32_t cd_guard_word(size_t number);

/* These take a guarded program of the tested side. The first fills its whole arena with guard words; the
 * second reports those that a pass at this shape has changed outside its tensors. */
void cd_set_guards(cd_harness *harness, const cd_program *program);
void cd_check_guards(cd_harness *harness, const cd_program *program, cd_shape shape);

/* weights.c. Draws the reference's weights as a training does, but without the zeros and ones that would hide
 * a fault. */
void cd_draw_test_weights(cd_harness *harness);

/* Makes a region proposal network's outputs the same in every precision, whatever its input is. */
void cd_pin_proposals(const cd_graph *graph, float *weights);

/* synthetic_batch.c */
enum { CD_SYNTHETIC_LABELS = 3 };

typedef struct {
    cp_batch view;
    char *block;
} cd_synthetic_batch;

/* Ellipses on noise, some without masks. The second image is smaller than the batch, and a third is empty.
 * Free its block. */
bool cd_make_synthetic_batch(cd_harness *harness, cd_shape shape, int instances, cd_synthetic_batch *batch);
cd_capacity cd_synthetic_capacity(cd_shape training, cd_shape predicting);
extern const cd_normalization cd_synthetic_normalization;

/* rois.c. A pair of lists has their capacity as its height. */
#define CD_ROI_TOLERANCE 1e-4 /* in every precision, since both sides read the same numbers */

/* The class of each label, in an operation's test case. */
extern const int cd_test_classes[CD_SYNTHETIC_LABELS];

/* Copies a side's list to the host, where it lasts until the harness's next use. */
cd_tensor cd_fetch_list(cd_harness *harness, int side, cd_tensor list, size_t item_bytes);

/* `batch` is read only if the case has instances, or wants positives alone. */
void cd_fill_rois(cd_harness *harness, cd_pair list, const cd_test_case *test_case, cd_shape shape,
                  const cp_batch *batch);

/* The largest relative difference between two boxes, or infinity if the lists differ in anything else. */
double cd_rois_worst(cd_harness *harness, cd_pair list);
void cd_copy_tested_rois(cd_harness *harness, cd_pair list);

/* detections.c */
void cd_test_detections(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape);
void cd_test_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape, int priors);
void cd_test_pasted_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape);

/* Detections of many sizes and classes, in frames whose cells are the network's pixels. */
void cd_draw_mask_requests(cd_harness *harness, cd_shape shape, cd_mask_request *requests, int count);

/* Runs a layer of the harness's graph alone, in its room, on inputs of the case's distributions. */
void cd_test_layer(cd_harness *harness, size_t node, const cd_test_case *test_case, cd_shape shape);

void cd_test_operation(const cd_selftest *test, cd_precision precision, const cd_operation *operation);
void cd_test_updates(const cd_selftest *test);
void cd_test_steps(const cd_selftest *test, cd_precision precision);
void cd_test_layer_by_layer(const cd_selftest *test, cd_precision precision);
void cd_test_full_size(const cd_selftest *test, cd_precision precision);

#endif
