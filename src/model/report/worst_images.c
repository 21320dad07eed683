#include "model/report/worst_images.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/confusion.h"
#include "image/decoder.h"
#include "image/overview.h"
#include "model/report/marks.h"

enum {
    WORST_IMAGES = 4,
    LONGEST_SIDE = 1024,
    MOST_MARKS_OF_A_KIND = 1000,
    MOST_MARKS = 3 * MOST_MARKS_OF_A_KIND
};

typedef struct {
    const cp_image *image;
    uint32_t number; /* in the truth */
    cp_tally tally;
} scored_image;

typedef struct {
    const cp_evaluator *evaluator;
    const cp_dataset *dataset;
    const cd_metadata *metadata;
    cd_mark *marks;
    size_t mark_count;
    cp_rectangle_fitter fitter;
} drawing;

static size_t mistakes_of(cp_tally tally)
{
    return tally.instances + tally.found - 2 * tally.hits;
}

/* Worst first. Places that stay empty have no image. */
static void find_worst(const drawing *d, double threshold, scored_image worst[WORST_IMAGES])
{
    const cp_truth *truth = d->evaluator->truth;
    for (size_t i = 0; i < d->dataset->usable_count; i++) {
        scored_image held = {.image = &d->dataset->images[d->dataset->usable[i]]};
        held.number = cp_name_find(&truth->image_ids, cp_dataset_text(d->dataset, held.image->id));
        if (held.number == CP_NO_NAME)
            continue;
        held.tally = cp_tally_image(truth, d->evaluator->matchings, held.number, threshold);
        for (int place = 0; place < WORST_IMAGES; place++) {
            if (mistakes_of(held.tally) <= mistakes_of(worst[place].tally))
                continue;
            scored_image displaced = worst[place];
            worst[place] = held;
            held = displaced;
        }
    }
}

/* ---- The marks ---- */

/* If there are too many to mark, every nth is taken, which still shows where in a slide they lie. */
static bool is_marked(size_t index, size_t count)
{
    return index % (1 + (count - 1) / MOST_MARKS_OF_A_KIND) == 0;
}

static void add_mark(drawing *d, cd_mark mark, uint32_t category)
{
    const cp_truth *truth = d->evaluator->truth;
    mark.name = cp_truth_text(truth, truth->categories[category].name);
    mark.label = cd_metadata_find_class(d->metadata, mark.name);
    d->marks[d->mark_count++] = mark;
}

static void mark_objects(drawing *d, const scored_image *scored, bool hits)
{
    const cp_verdict *verdicts = d->evaluator->matchings[scored->number].verdicts;
    size_t count = hits ? scored->tally.hits : scored->tally.found - scored->tally.hits;
    size_t seen = 0;
    for (size_t i = 0; i < scored->tally.found; i++) {
        if (verdicts[i].hit != hits || !is_marked(seen++, count))
            continue;
        cd_mark mark = {.kind = hits ? CD_MARK_HIT : CD_MARK_FALSE, .score = verdicts[i].score};
        if (d->evaluator->settings.rotated)
            cd_turn_mark(&mark, verdicts[i].rbox, cp_image_canvas(scored->image));
        else
            mark.box = verdicts[i].extent;
        add_mark(d, mark, verdicts[i].category);
    }
}

static cp_rect box_of_truth(const cp_objects *objects, const cp_object *object, const cp_image *image)
{
    const double *box = object->box;
    cp_box corners = object->has_box ? (cp_box){box[0], box[1], box[0] + box[2], box[1] + box[3]}
                                     : cp_shape_bounds(cp_object_shape(objects, object));
    return cp_box_cover(cp_box_clip(corners, cp_box_of_rect(cp_image_canvas(image))));
}

/* False if memory runs out. */
static bool mark_miss(drawing *d, const cp_object *object, const cp_image *image)
{
    const cp_objects *objects = &d->evaluator->truth->objects;
    cd_mark mark = {.kind = CD_MARK_MISSED, .box = box_of_truth(objects, object, image)};
    if (d->evaluator->settings.rotated) {
        float rbox[5];
        if (!cp_object_rbox(objects, object, &d->fitter, rbox))
            return false;
        cd_turn_mark(&mark, rbox, cp_image_canvas(image));
    }
    add_mark(d, mark, object->category);
    return true;
}

static cp_status mark_misses(drawing *d, const scored_image *scored, cp_error *error)
{
    const cp_truth *truth = d->evaluator->truth;
    const size_t *starts = truth->objects.image_starts + scored->number;
    bool *taken = cp_alloc(starts[1] - starts[0], sizeof *taken);
    if (!taken)
        return cp_fail_memory(error, "the report");
    cp_mark_hits(truth, d->evaluator->matchings, scored->number, scored->tally.found, taken);
    size_t seen = 0;
    bool marked = true;
    for (size_t i = 0; marked && i < starts[1] - starts[0]; i++) {
        const cp_object *object = &truth->objects.items[starts[0] + i];
        if (taken[i] || object->crowd || !is_marked(seen++, scored->tally.instances - scored->tally.hits))
            continue;
        marked = mark_miss(d, object, scored->image);
    }
    free(taken);
    return marked ? CP_OK : cp_fail_memory(error, "the report");
}

/* ---- The figures ---- */

static int shrinking_for_the_page(const cp_image_info *info)
{
    int shrinking = 1;
    while (CP_MAX(info->width, info->height) > LONGEST_SIDE * shrinking)
        shrinking *= 2;
    return shrinking;
}

static void write_legend(FILE *page, const drawing *d, const scored_image *scored)
{
    cp_tally tally = scored->tally;
    bool by_class = d->metadata->class_count > 1;
    cd_write_mark_legend(page, CD_MARK_MISSED, by_class, tally.instances - tally.hits);
    cd_write_mark_legend(page, CD_MARK_FALSE, by_class, tally.found - tally.hits);
    cd_write_mark_legend(page, CD_MARK_HIT, by_class, tally.hits);
    fputs("in ", page);
    cd_write_text(page, cp_dataset_text(d->dataset, scored->image->name));
    if (d->mark_count < tally.instances + tally.found - tally.hits)
        fprintf(page, ", of which %zu are marked", d->mark_count);
    fputs("<br>", page);
    if (by_class)
        cd_write_class_legend(page, d->marks, d->mark_count);
}

/* An image that cannot be read gets the reason in place of its picture. */
static cp_status write_figure(FILE *page, drawing *d, const scored_image *scored, cp_error *error)
{
    d->mark_count = 0;
    mark_objects(d, scored, true);
    mark_objects(d, scored, false);
    CP_TRY(mark_misses(d, scored, error));
    const cp_image_info *info = &scored->image->info;
    const char *path = cp_dataset_text(d->dataset, scored->image->path);
    cp_picture picture = {0};
    cd_marked_picture marked = {.picture = &picture,
                                .size = {.width = info->width, .height = info->height},
                                .shows = "misses and false objects",
                                .marks = d->marks,
                                .count = d->mark_count,
                                .ems_across = 48,
                                .by_class = d->metadata->class_count > 1};
    cp_status status = CP_OK;
    cp_error failure;
    fputs("<figure>", page);
    if (cp_decode_overview(path, info, shrinking_for_the_page(info), &picture, &failure) == CP_OK)
        status = cd_write_marked_picture(page, &marked, error);
    else
        cd_write_text(page, failure.message);
    free(picture.pixels);
    fputs("<figcaption>", page);
    write_legend(page, d, scored);
    fputs("</figcaption></figure>\n", page);
    return status;
}

cp_status cd_write_worst_images(FILE *page, const cd_evaluation *evaluation, const cp_dataset *dataset,
                                const cd_metadata *metadata, cp_error *error)
{
    drawing d = {.evaluator = &evaluation->evaluator, .dataset = dataset, .metadata = metadata};
    scored_image worst[WORST_IMAGES] = {0};
    find_worst(&d, evaluation->scores.details.counting.threshold, worst);
    if (!worst[0].image)
        return CP_OK;
    d.marks = cp_alloc(MOST_MARKS, sizeof *d.marks);
    if (!d.marks)
        return cp_fail_memory(error, "the report");
    fputs("<h2>The images with the most mistakes</h2>\n<section style=\"--least:480px\">\n", page);
    cp_status status = CP_OK;
    for (int i = 0; status == CP_OK && i < WORST_IMAGES && worst[i].image; i++)
        status = write_figure(page, &d, &worst[i], error);
    fputs("</section>\n", page);
    free(d.marks);
    cp_rectangle_fitter_free(&d.fitter);
    return status;
}

size_t cd_worst_images_bytes(const cp_dataset *dataset)
{
    enum { BYTES_PER_PIXEL = 6 }; /* the picture, and as much again for its JPEG */
    size_t most = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        size_t pixels =
            (size_t)cp_rect_area(cp_reduced_rect(&image->info, shrinking_for_the_page(&image->info)));
        most = CP_MAX(most,
                      cp_size_add(BYTES_PER_PIXEL * pixels + image->count, cp_decoder_bytes(&image->info)));
    }
    return cp_size_add(most, MOST_MARKS * sizeof(cd_mark));
}
