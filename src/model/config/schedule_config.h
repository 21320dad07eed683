/* The "schedule" section of a config. */
#ifndef CD_MODEL_CONFIG_SCHEDULE_CONFIG_H
#define CD_MODEL_CONFIG_SCHEDULE_CONFIG_H

#include "transforms/args.h"

/* A zero stands for what is not given. */
typedef struct {
    int64_t steps; /* takes the place of epochs */
    int epochs;
    double minutes;
} cd_run_length;

static inline bool cd_length_is_given(cd_run_length length)
{
    return length.steps || length.epochs || length.minutes > 0;
}

enum { CD_MOST_RATE_DROPS = 16 };

typedef struct {
    cd_run_length length;
    int batch_size;   /* 0 if absent */
    int val_interval; /* in epochs; 0 if absent */
    int kept_checkpoints;
    double warm_up, cosine_from, freeze_from; /* as fractions of the run */
    double final_ratio;                       /* the last learning rate over the full one */
    int64_t warm_up_steps;                    /* in place of that fraction; 0 if absent */
    double warm_up_ratio;                     /* the first learning rate of those, over the full one */
    double drops[CD_MOST_RATE_DROPS];         /* MMEngine's milestones, as fractions of the run */
    int drop_count;
    double drop_factor;
    bool ema, calibrates;
    double ema_momentum; /* 0 if absent */
} cd_schedule_config;

extern const cp_arg cd_schedule_keys[];

/* A NULL section gives the defaults. */
cp_status cd_read_schedule_config(const cJSON *section, cd_schedule_config *schedule, cp_error *error);

#endif
