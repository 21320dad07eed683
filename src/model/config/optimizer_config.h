/* The "optimizer" section of a config. */
#ifndef CD_MODEL_CONFIG_OPTIMIZER_CONFIG_H
#define CD_MODEL_CONFIG_OPTIMIZER_CONFIG_H

#include "transforms/args.h"

typedef struct {
    bool sgd; /* or else AdamW */
    double rate, decay, beta1, beta2, max_norm;
    int base_batch_size; /* that the rate is meant for; 0 for any */
    bool rate_is_default;
} cd_optimizer_config;

extern const cp_arg cd_optimizer_keys[];

/* A NULL section gives the defaults. */
cp_status cd_read_optimizer_config(const cJSON *section, cd_optimizer_config *optimizer, cp_error *error);

#endif
