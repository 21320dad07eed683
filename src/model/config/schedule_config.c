#include "model/config/schedule_config.h"

#include <string.h>

#include "model/config/section.h"

enum {
    EPOCHS,
    STEPS,
    BATCH,
    WARM_UP,
    COSINE,
    FINAL,
    EMA,
    MOMENTUM,
    VAL,
    KEPT,
    FREEZE,
    MINUTES,
    CALIBRATE,
    PRESET,
    WARM_UP_STEPS,
    WARM_UP_RATIO,
    DROPS,
    DROP_FACTOR
};

const cp_arg cd_schedule_keys[] = {
    [EPOCHS] =
        {.name = "epochs",
         CD_COUNT_UP_TO(1e9),
         .help =
             "The run takes this many epochs. The default is those of about 2,500 steps, and at least 12."},
    [STEPS] = {.name = "steps",
               CD_COUNT_UP_TO(1e15),
               .help = "The run takes this many steps, whatever `epochs` is."},
    [BATCH] = {.name = "batch_size",
               CD_COUNT_UP_TO(65536),
               .help = "Each process trains on this many images in a step. The default is 4."},
    [WARM_UP] = {.name = "warmup",
                 CD_FRACTION,
                 .fallback = "0.1",
                 .help = "The learning rate rises linearly over this share of the run."},
    [COSINE] = {.name = "cosine_from",
                CD_FRACTION,
                .fallback = "0.5",
                .help = "From this share of the run, the rate falls along a cosine."},
    [FINAL] = {.name = "final_lr_ratio",
               CD_FRACTION,
               .fallback = "0.05",
               .help = "The cosine ends at this share of the rate."},
    [EMA] = {.name = "ema",
             .kind = CP_ARG_BOOL,
             .fallback = "true",
             .help = "The run validates and saves an exponential moving average (EMA) of the weights."},
    [MOMENTUM] = {.name = "ema_momentum",
                  CD_FRACTION,
                  .min = 1e-9,
                  .help = "The EMA's momentum starts at 1 and decays to this. The default is 30 divided by "
                          "the number of steps, and at least 0.0002."},
    [VAL] = {.name = "val_interval",
             CD_COUNT_UP_TO(1e9),
             .help = "The run validates every so many epochs. The default is a tenth of the run, and at "
                     "least 100 steps."},
    [KEPT] = {.name = "keep_checkpoints",
              .kind = CP_ARG_NUMBER,
              .fallback = "2",
              .max = 1e6,
              .whole = true,
              .help = "The work folder keeps this many of the latest `epoch-N.safetensors`."},
    [FREEZE] = {.name = "freeze_norms_from",
                CD_FRACTION,
                .fallback = "1",
                .help = "From this share of the run, batch norms use their running statistics, as prediction "
                        "will. Unless it is 0, that is never within the first 100 steps, and the rate then "
                        "warms up again over 100 steps."},
    [MINUTES] = {.name = "minutes",
                 .kind = CP_ARG_NUMBER,
                 .min = 0.001,
                 .max = 1e7,
                 .help = "The run ends after about [this many minutes](trainer.md#timed-runs)."},
    [CALIBRATE] = {.name = "calibrate",
                   .kind = CP_ARG_BOOL,
                   .fallback = "true",
                   .help = "The weights are [calibrated](trainer.md#calibration) whenever they are saved."},
    [PRESET] = {.name = "preset",
                .kind = CP_ARG_CHOICE,
                .choices = CP_CHOICES("1x", "2x"),
                .help = "This sets MMDetection's schedule: 12 or 24 epochs, 500 steps of warm-up, and "
                        "milestones at 8/12 and 11/12 of the run. Other keys and flags override it."},
    [WARM_UP_STEPS] = {.name = "warmup_steps",
                       CD_COUNT_UP_TO(1e15),
                       .help = "The warm-up takes this many steps, in place of `warmup`."},
    [WARM_UP_RATIO] = {.name = "warmup_ratio",
                       CD_FRACTION,
                       .fallback = "0.001",
                       .help = "A warm-up of `warmup_steps` starts at this share of the rate."},
    [DROPS] = {.name = "milestones",
               .kind = CP_ARG_NUMBERS,
               .max = 1,
               .help = "In place of the cosine, the rate drops at each of these shares of the run."},
    [DROP_FACTOR] = {.name = "gamma",
                     CD_FRACTION,
                     .fallback = "0.1",
                     .help = "The rate is multiplied by this at each milestone."},
    {0},
};

/* MMDetection's 1x and 2x: 12 or 24 epochs, with drops after 8 and 11 or twice those. */
static void apply_preset(int times, cd_schedule_config *schedule)
{
    if (!cd_length_is_given(schedule->length))
        schedule->length.epochs = 12 * times;
    if (schedule->drop_count)
        return;
    schedule->drops[0] = 8.0 / 12;
    schedule->drops[1] = 11.0 / 12;
    schedule->drop_count = 2;
}

cp_status cd_read_schedule_config(const cJSON *section, cd_schedule_config *schedule, cp_error *error)
{
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(section, "schedule", cd_schedule_keys, v, error));
    if (v[DROPS].count > CD_MOST_RATE_DROPS)
        return cp_fail(error, CP_ERROR_ARGUMENT, "schedule: it may have %d milestones at most",
                       CD_MOST_RATE_DROPS);
    bool warms_up_as_preset = v[PRESET].count && v[WARM_UP].is_fallback;
    *schedule = (cd_schedule_config){
        .length = {.steps = (int64_t)v[STEPS].numbers[0],
                   .epochs = (int)v[EPOCHS].numbers[0],
                   .minutes = v[MINUTES].numbers[0]},
        .batch_size = (int)v[BATCH].numbers[0],
        .val_interval = (int)v[VAL].numbers[0],
        .kept_checkpoints = (int)v[KEPT].numbers[0],
        .warm_up = v[WARM_UP].numbers[0],
        .cosine_from = v[COSINE].numbers[0],
        .freeze_from = v[FREEZE].numbers[0],
        .final_ratio = v[FINAL].numbers[0],
        .ema = v[EMA].numbers[0] > 0,
        .calibrates = v[CALIBRATE].numbers[0] > 0,
        .ema_momentum = v[MOMENTUM].numbers[0],
        .warm_up_steps = (int64_t)cd_number_or(&v[WARM_UP_STEPS], warms_up_as_preset ? 500 : 0),
        .warm_up_ratio = v[WARM_UP_RATIO].numbers[0],
        .drop_count = v[DROPS].count,
        .drop_factor = v[DROP_FACTOR].numbers[0],
    };
    memcpy(schedule->drops, v[DROPS].numbers, sizeof schedule->drops);
    if (v[PRESET].count)
        apply_preset(1 + (int)v[PRESET].numbers[0], schedule);
    return CP_OK;
}
