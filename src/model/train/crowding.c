#include "model/train/crowding.h"

#include "model/config/recipe.h"

void cd_warn_of_crowding(cd_crowding most, const cd_graph *graph, const cd_test_settings *test,
                         const char *name, cd_events *events)
{
    if (!graph->most_proposals)
        return;
    /* Each step draws other positives, so a few objects too many do no harm. */
    if (2 * most.in_a_sample > 3 * (size_t)graph->most_positives)
        cd_warning(
            events,
            "%s: a sample has %zu objects, and a step learns from %d positives of each image, so much of a "
            "crowd teaches nothing; raise model.roi_samples or model.pos_fraction, or train on smaller crops",
            name, most.in_a_sample, graph->most_positives);
    if (most.in_a_tile * CD_PROPOSALS_FOR_AN_OBJECT > 2 * (size_t)graph->most_proposals)
        cd_warning(
            events,
            "%s: a tile has %zu objects, and prediction makes only %d proposals in it, so some will be "
            "missed; raise model.test_proposals and model.test_nms_pre to %d, or lower test.tile_size",
            name, most.in_a_tile, graph->most_proposals, cd_proposals_for((double)most.in_a_tile));
    if (most.in_an_image > (size_t)test->max_detections)
        cd_warning(
            events,
            "%s: an image has %zu objects, and test.max_per_img is %d, so the rest cannot be found; raise it "
            "to %d, or leave it out",
            name, most.in_an_image, test->max_detections, cd_detection_cap_for(most.in_an_image));
}
