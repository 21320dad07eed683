/* The flags that cocodet's commands share, and the library's options that they fill. */
#ifndef TOOLS_COCODET_OPTIONS_H
#define TOOLS_COCODET_OPTIONS_H

#include "cocodet/display.h"
#include "common/inputs.h"

extern const cli_flag device_flags[], train_flags[], predict_flags[];

/* Fills in the help of --model, from the library's list. Call it before the flags are used. */
void write_model_help(void);

/* Their events go to `shown`. */
cd_train_options train_options_of(display *shown);
cd_predict_options predict_options_of(display *shown);

#endif
