/* An operation's test case as a graph of one node. */
#ifndef CD_MODEL_SELFTEST_CASES_H
#define CD_MODEL_SELFTEST_CASES_H

#include "base/random.h"
#include "model/graph/operation.h"

/* Its inputs are the graph's first values. Free the graph whether or not this succeeds. */
cp_status cd_build_case(cd_graph *graph, const cd_operation *operation, const cd_test_case *test_case,
                        cp_error *error);

typedef struct {
    double mean, spread;
} cd_distribution;

cd_distribution cd_input_distribution(const cd_test_case *test_case, int input);

/* Running statistics lie near those of the first input, but are not the same. */
cd_distribution cd_parameter_distribution(const cd_test_case *test_case, const cd_parameter *parameter);

/* Fills most of a list on the host with negatives of many sizes. Some cross the image's edges or lie beyond
 * them, and some have no area. */
void cd_draw_test_rois(cd_tensor list, cd_shape shape, bool rotated, cp_random *random);

#endif
