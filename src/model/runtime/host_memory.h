/* What the process takes of the host's memory before any plan, and how much it may take. The first is derived
 * rather than measured: resident memory differs by some pages from run to run, which could change the rung
 * that a budget leads to, and so the result. */
#ifndef CD_MODEL_RUNTIME_HOST_MEMORY_H
#define CD_MODEL_RUNTIME_HOST_MEMORY_H

#include "coco/truth.h"

/* An allowance for the program and its libraries. Call it before opening anything: a calling program that
 * holds more than that already is measured, in coarse steps. */
size_t cd_program_bytes(void);

/* These include the heap that parsing leaves behind. The dataset may be NULL. */
size_t cd_dataset_bytes(const cp_dataset *dataset);
size_t cd_truth_bytes(const cp_truth *truth);

/* The budget or, without one, what the process has already and its share of the free memory. */
size_t cd_host_room(size_t budget, int sharers);

/* Refuses a plan that is over the room. */
cp_status cd_check_fit(size_t planned, size_t room, bool is_budget, const char *remedy, cp_error *error);

#endif
