#include "coco/score_json.h"

#include "base/json_write.h"
#include "coco/evaluate.h"

static void put_figures(cp_buffer *out, const char *key, const double figures[CP_FIGURES])
{
    cp_put_open(out, key, '[');
    for (int i = 0; i < CP_FIGURES; i++)
        cp_put_double(out, NULL, figures[i]);
    cp_put_close(out, ']');
}

static void put_counting(cp_buffer *out, const cp_counting *counting)
{
    static const char *const sources[] = {[CP_THRESHOLD_OF_BEST_F1] = "best_f1",
                                          [CP_THRESHOLD_GIVEN] = "given",
                                          [CP_THRESHOLD_OF_WEIGHTS] = "weights"};
    cp_put_open(out, "counting", '{');
    cp_put_double(out, "threshold", counting->threshold);
    cp_put_double(out, "precision", counting->precision);
    cp_put_double(out, "recall", counting->recall);
    cp_put_double(out, "f1", counting->f1);
    cp_put_double(out, "count_error", counting->count_error);
    cp_put_double(out, "pq", counting->pq);
    cp_put_double(out, "sa50", counting->sa50);
    cp_put_double(out, "msa", counting->msa);
    cp_put_string(out, "threshold_source", sources[counting->threshold_source]);
    cp_put_close(out, '}');
}

static void put_rotated(cp_buffer *out, const cp_rotated_scores *scores)
{
    cp_put_open(out, "rotated", '{');
    cp_put_double(out, "ap50", scores->ap50);
    cp_put_double(out, "ap", scores->ap);
    cp_put_close(out, '}');
}

static void put_class(cp_buffer *out, const cp_score_details *details, size_t number)
{
    const cp_class_scores *scores = &details->classes[number];
    cp_put_open(out, NULL, '{');
    cp_put_string(out, "name", scores->name);
    put_figures(out, "bbox", scores->bbox);
    put_figures(out, "segm", scores->segm);
    if (details->rotated)
        put_rotated(out, &details->rotated_classes[number]);
    cp_put_int(out, "tp", (int64_t)scores->hits);
    cp_put_int(out, "fp", (int64_t)(scores->found - scores->hits));
    cp_put_int(out, "fn", (int64_t)(scores->instances - scores->hits));
    cp_put_close(out, '}');
}

static void put_class_name(cp_buffer *out, const char *key, const cp_score_details *details, int number)
{
    if (number == CP_BACKGROUND)
        cp_put_raw(out, key, "null");
    else
        cp_put_string(out, key, details->classes[number].name);
}

void cp_put_scores(cp_buffer *out, const double boxes[12], const double masks[12], int max_detections,
                   const cp_score_details *details)
{
    put_figures(out, "bbox", boxes);
    put_figures(out, "segm", masks);
    if (details->rotated)
        put_rotated(out, details->rotated);
    cp_put_int(out, "max_dets", max_detections);
    put_counting(out, &details->counting);
    cp_put_open(out, "classes", '[');
    for (size_t i = 0; i < details->class_count; i++)
        put_class(out, details, i);
    cp_put_close(out, ']');
    cp_put_open(out, "confusion", '[');
    for (size_t i = 0; i < details->confusion_count; i++) {
        const cp_confusion *cell = &details->confusions[i];
        cp_put_open(out, NULL, '{');
        put_class_name(out, "true", details, cell->true_class);
        put_class_name(out, "found", details, cell->found_class);
        cp_put_int(out, "count", (int64_t)cell->count);
        cp_put_close(out, '}');
    }
    cp_put_close(out, ']');
}
