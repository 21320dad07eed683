/* What the process takes before any plan. It is derived rather than measured, since resident memory differs
 * by some pages from run to run, and that could change the rung that a budget leads to, and so the result. */
#ifndef CD_MODEL_PROCESS_SIZE_H
#define CD_MODEL_PROCESS_SIZE_H

#include "coco/truth.h"

/* An allowance for the program and its libraries. Call it before opening anything: a calling program that
 * holds more than that already is measured, in coarse steps. */
size_t cd_program_bytes(void);

/* With what reading them leaves behind. The dataset may be NULL. */
size_t cd_dataset_bytes(const cp_dataset *dataset);
size_t cd_truth_bytes(const cp_truth *truth);

#endif
