#include "common/scores.h"

#include "coco/confusion.h"
#include "coco/score_json.h"

enum { MOST_CLASSES_IN_A_MATRIX = 12, LISTED_CONFUSIONS = 10 };

static void add_figure(cp_buffer *text, int width, double figure)
{
    if (figure < 0)
        cp_buffer_printf(text, "%*s", width, "-");
    else
        cp_buffer_printf(text, "%*.3f", width, figure);
}

static void add_coco_figures(cp_buffer *text, const double boxes[CP_FIGURES], const double masks[CP_FIGURES],
                             int max_detections)
{
    static const char *const titles[CP_FIGURES] = {"AP",  "AP50", "AP75", "APs", "APm", "APl",
                                                   "AR1", "AR10", "AR",   "ARs", "ARm", "ARl"};
    cp_buffer_text(text, "    ");
    for (int i = 0; i < CP_FIGURES; i++)
        cp_buffer_printf(text, "%6s", titles[i]);
    bool only_boxes = boxes[0] >= 0 && masks[0] < 0;
    for (int kind = 0; kind < CP_KINDS; kind++) {
        if (kind == CP_MASKS && only_boxes)
            continue;
        cp_buffer_text(text, kind == CP_BOXES ? "\nbbox" : "\nsegm");
        for (int i = 0; i < CP_FIGURES; i++)
            add_figure(text, 6, (kind == CP_BOXES ? boxes : masks)[i]);
    }
    cp_buffer_printf(text, "\nat up to %d detections\n", max_detections);
}

static void add_rotated_figures(cp_buffer *text, const cp_rotated_scores *scores)
{
    cp_buffer_text(text, "\nrotated boxes, by DOTA's rules: AP50");
    add_figure(text, 6, scores->ap50);
    cp_buffer_text(text, ", AP");
    add_figure(text, 6, scores->ap);
    cp_buffer_text(text, "\n");
}

static void add_counting(cp_buffer *text, const cp_counting *counting)
{
    static const char *const sources[] = {
        [CP_THRESHOLD_OF_BEST_F1] = "the threshold of the best F1 on these images",
        [CP_THRESHOLD_GIVEN] = "as --score-thr asks",
        [CP_THRESHOLD_OF_WEIGHTS] = "the operating threshold of the weights"};
    cp_buffer_printf(text, "\nobjects from a score of %g, %s:\n", counting->threshold,
                     sources[counting->threshold_source]);
    cp_buffer_text(text, "precision  recall      F1      PQ    SA50     mSA  count error\n");
    cp_buffer_printf(text, "%9.3f%8.3f%8.3f%8.3f%8.3f%8.3f", counting->precision, counting->recall,
                     counting->f1, counting->pq, counting->sa50, counting->msa);
    if (counting->count_error < 0)
        cp_buffer_printf(text, "%13s\n", "-");
    else
        cp_buffer_printf(text, "%12.1f%%\n", 100 * counting->count_error);
}

static void add_name(cp_buffer *text, const char *name)
{
    char printable[256];
    snprintf(printable, sizeof printable, "%s", name);
    cp_make_printable(printable);
    cp_buffer_text(text, printable);
}

/* Names come last in a line, since their width on a terminal is not known. */
static void add_class_table(cp_buffer *text, const cp_score_details *details)
{
    cp_buffer_text(text, details->rotated ? "\nrotated AP   AP50 " : "\n");
    cp_buffer_text(text, " box AP   AP50  mask AP   AP50     true    found  precision  recall  class\n");
    for (const cp_class_scores *c = details->classes; c < details->classes + details->class_count; c++) {
        if (!cp_class_occurs(c))
            continue;
        cp_tally tally = cp_tally_of_class(c);
        if (details->rotated) {
            const cp_rotated_scores *rotated = &details->rotated_classes[c - details->classes];
            add_figure(text, 10, rotated->ap);
            add_figure(text, 7, rotated->ap50);
            cp_buffer_text(text, " ");
        }
        add_figure(text, 7, c->bbox[0]);
        add_figure(text, 7, c->bbox[1]);
        add_figure(text, 9, c->segm[0]);
        add_figure(text, 7, c->segm[1]);
        cp_buffer_printf(text, "%9zu%9zu", c->instances, c->found);
        add_figure(text, 11, c->found ? cp_precision(tally) : -1);
        add_figure(text, 8, c->instances ? cp_recall(tally) : -1);
        cp_buffer_text(text, "  ");
        add_name(text, c->name);
        cp_buffer_text(text, "\n");
    }
}

static void add_confusion_matrix(cp_buffer *text, const cp_score_details *details)
{
    int classes[MOST_CLASSES_IN_A_MATRIX + 1];
    int count = 0;
    for (int i = 0; i < (int)details->class_count; i++)
        if (cp_class_occurs(&details->classes[i]))
            classes[count++] = i;
    classes[count] = CP_BACKGROUND;
    cp_buffer_text(text,
                   "\nconfusion, with a row for each true class and a column for what it was found as:\n");
    for (int column = 0; column < count; column++)
        cp_buffer_printf(text, "%7d", column + 1);
    cp_buffer_text(text, " missed\n");
    for (int row = 0; row <= count; row++) {
        for (int column = 0; column < count; column++)
            cp_buffer_printf(text, " %6zu", cp_confusion_count(details, classes[row], classes[column]));
        if (row == count)
            break;
        cp_buffer_printf(text, " %6zu  %d ", cp_confusion_count(details, classes[row], CP_BACKGROUND),
                         row + 1);
        add_name(text, details->classes[classes[row]].name);
        cp_buffer_text(text, "\n");
    }
    cp_buffer_text(text, "      -  background\n");
}

static void add_confusion_list(cp_buffer *text, const cp_score_details *details)
{
    cp_confusion worst[LISTED_CONFUSIONS];
    size_t count = cp_commonest_confusions(details, worst, LISTED_CONFUSIONS);
    cp_buffer_text(text, count ? "\nthe commonest confusions of classes; --json has the whole matrix:\n"
                               : "\nno object was found as another class\n");
    for (size_t i = 0; i < count; i++) {
        cp_buffer_printf(text, "%7zu  ", worst[i].count);
        add_name(text, details->classes[worst[i].true_class].name);
        cp_buffer_text(text, " found as ");
        add_name(text, details->classes[worst[i].found_class].name);
        cp_buffer_text(text, "\n");
    }
}

void format_scores(score_report *report, const double boxes[CP_FIGURES], const double masks[CP_FIGURES],
                   int max_detections, const cp_score_details *details)
{
    free_score_report(report);
    cp_put_scores(&report->json, boxes, masks, max_detections, details);
    add_coco_figures(&report->summary, boxes, masks, max_detections);
    if (details->rotated)
        add_rotated_figures(&report->summary, details->rotated);
    add_counting(&report->summary, &details->counting);
    report->has_several_classes = cp_occurring_classes(details) > 1;
    add_class_table(&report->classes, details);
    if (cp_occurring_classes(details) <= MOST_CLASSES_IN_A_MATRIX)
        add_confusion_matrix(&report->classes, details);
    else
        add_confusion_list(&report->classes, details);
}

void report_scores(cli_call *call, const score_report *report, bool prints_classes)
{
    call->json.failed |= report->json.failed || report->summary.failed || report->classes.failed;
    cp_put_raw(&call->json, NULL, cp_buffer_string(&report->json));
    cli_print(call, "%s", cp_buffer_string(&report->summary));
    if (prints_classes)
        cli_print(call, "%s", cp_buffer_string(&report->classes));
}

void free_score_report(score_report *report)
{
    cp_buffer_free(&report->summary);
    cp_buffer_free(&report->classes);
    cp_buffer_free(&report->json);
    *report = (score_report){0};
}
