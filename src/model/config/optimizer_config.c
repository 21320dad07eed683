#include "model/config/optimizer_config.h"

#include "model/config/section.h"

enum { TYPE, RATE, BASE_BATCH, DECAY, MOMENTUM, BETAS, MAX_NORM };

const cp_arg cd_optimizer_keys[] = {
    [TYPE] = {.name = "type",
              .kind = CP_ARG_CHOICE,
              .fallback = "\"AdamW\"",
              .choices = CP_CHOICES("AdamW", "SGD"),
              .help = "This chooses the optimiser."},
    [RATE] =
        {.name = "lr",
         .kind = CP_ARG_NUMBER,
         .max = 1e30,
         .help =
             "This is the learning rate. The default, at a batch of 4, is 0.002 for AdamW and 0.01 for SGD, "
             "and a fifth of that for models with anchors. `--lr` replaces it, and is never scaled."},
    [BASE_BATCH] = {.name = "base_batch_size",
                    CD_COUNT_UP_TO(1e6),
                    .help = "The rate is multiplied by the batch size over this number for SGD, and by the "
                            "square root of that for AdamW. A given `lr` is not scaled without it."},
    [DECAY] = {.name = "weight_decay",
               .kind = CP_ARG_NUMBER,
               .max = 10,
               .help = "The weight decay leaves out norms and biases. The default is 0.05 for AdamW and "
                       "0.0001 for SGD."},
    [MOMENTUM] = {.name = "momentum",
                  .kind = CP_ARG_NUMBER,
                  .fallback = "0.9",
                  .max = 0.9999,
                  .help = "This is SGD's momentum."},
    [BETAS] = {.name = "betas",
               .kind = CP_ARG_PAIR,
               .fallback = "[0.9, 0.999]",
               .max = 0.99999,
               .help = "These are the decay rates of AdamW's two moments."},
    [MAX_NORM] = {.name = "max_norm",
                  .kind = CP_ARG_NUMBER,
                  .fallback = "35",
                  .max = 1e9,
                  .help = "Gradients are clipped to this norm, unless it is 0."},
    {0},
};

cp_status cd_read_optimizer_config(const cJSON *section, cd_optimizer_config *optimizer, cp_error *error)
{
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(section, "optimizer", cd_optimizer_keys, v, error));
    bool sgd = v[TYPE].numbers[0] == 1;
    *optimizer = (cd_optimizer_config){
        .sgd = sgd,
        .rate = cd_number_or(&v[RATE], sgd ? 0.01 : 0.002),
        .decay = cd_number_or(&v[DECAY], sgd ? 1e-4 : 0.05),
        .beta1 = v[sgd ? MOMENTUM : BETAS].numbers[0],
        .beta2 = v[BETAS].numbers[1],
        .max_norm = v[MAX_NORM].numbers[0],
        .base_batch_size = (int)cd_number_or(&v[BASE_BATCH], v[RATE].count ? 0 : 4),
        .rate_is_default = !v[RATE].count,
    };
    return CP_OK;
}
