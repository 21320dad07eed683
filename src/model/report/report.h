/* A run as one HTML page, which needs no other file and runs no script. */
#ifndef CD_MODEL_REPORT_REPORT_H
#define CD_MODEL_REPORT_REPORT_H

#include "model/predict/scoring.h"
#include "model/report/sample_images.h"

enum { CD_REPORT_BYTES = 8 << 20 }; /* an allowance for the disk */

typedef struct {
    const char *folder;
    const char *step_log, *score_log, *memory_log; /* names in the folder */
    const char *const *loss_names;                 /* in the step log */
    int loss_count;
    bool rotated; /* the score log has the AP of rotated boxes */

    const char *model;
    const cd_metadata *metadata; /* for its classes */
    const char *annotations;
    const char *val_annotations; /* NULL for none */
    const char *config, *device;

    int64_t step, steps;
    int64_t images_per_step;
    cp_size largest_sample;
    double best_score; /* negative for none */
    double seconds;
    size_t planned_bytes;
    size_t device_bytes; /* planned on a GPU; 0 on the CPU */

    const cd_evaluation *evaluation; /* the latest; NULL for none */
    const cp_dataset *evaluated;
    int64_t evaluated_step;

    cd_sample_images *sample_images; /* NULL for a page without pictures */
    cd_engine *engine;               /* that predicts on them */
} cd_report;

/* Replaces CD_REPORT_FILE in the folder, or leaves it as it was. */
cp_status cd_write_report(const cd_report *report, cp_error *error);

#endif
