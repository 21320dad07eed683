/* Shows the library's events and its memory plan, as text and as JSON. */
#ifndef TOOLS_COCODET_DISPLAY_H
#define TOOLS_COCODET_DISPLAY_H

#include "cocodet.h"
#include "common/scores.h"

enum { MOST_SHOWN_LOSSES = 6 }; /* more would not fit a line */

typedef struct {
    cli_call *call;
    cd_step step;
    double mean_seconds, mean_losses[MOST_SHOWN_LOSSES], last_printed;
    bool has_scores;
    score_report scores; /* of the last evaluation of all images; eval and train free it */
    cd_self_check self_check;
    size_t detections;
} display;

/* A cd_event_fn, whose `user` is a display. */
bool show_event(void *user, const cd_event *event);

void put_plan(cli_call *call, const cd_memory_plan *plan, bool print);

#endif
