#include "common/scores.h"

void report_scores(cli_call *call, const double boxes[CP_FIGURES], const double masks[CP_FIGURES],
                   int max_detections)
{
    static const char *const titles[CP_FIGURES] = {"AP",  "AP50", "AP75", "APs", "APm", "APl",
                                                   "AR1", "AR10", "AR",   "ARs", "ARm", "ARl"};
    cli_print(call, "    ");
    for (int i = 0; i < CP_FIGURES; i++)
        cli_print(call, "%6s", titles[i]);
    for (int kind = 0; kind < CP_KINDS; kind++) {
        cli_print(call, kind == CP_BOXES ? "\nbbox" : "\nsegm");
        for (int i = 0; i < CP_FIGURES; i++) {
            double figure = (kind == CP_BOXES ? boxes : masks)[i];
            cli_print(call, figure < 0 ? "     -" : "%6.3f", figure);
        }
    }
    cli_print(call, "\nat up to %d detections\n", max_detections);
    cp_put_scores(&call->json, boxes, masks, max_detections);
}
