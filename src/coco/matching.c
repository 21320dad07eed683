#include "coco/matching.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/raster.h"
#include "image/probe.h"

/* Set pixels of one column, from x * 65536 + y on. */
typedef struct {
    uint32_t start, end;
} piece;

/* An object, ready to be compared. */
typedef struct {
    const cp_object *object;
    double box[4], area[CP_KINDS];
    size_t first_piece, end_piece;
    int64_t pixels;
    cp_rect extent;
    uint64_t taken; /* of a true object: the bits at which it is matched already */
} item;

typedef struct {
    item *truth;
    double iou;
} overlap;

typedef struct {
    cp_rect canvas;
    piece *pieces;
    size_t piece_count, piece_capacity;
    uint64_t *words;
    size_t word_capacity;
    overlap *overlaps; /* room for every true object */
    bool failed;
} scratch;

static void add_piece(scratch *s, item *to, int x, int y1, int y2)
{
    s->failed |=
        s->piece_count == s->piece_capacity && !CP_GROW(s->pieces, s->piece_capacity, s->piece_count + 1);
    if (s->failed)
        return;
    s->pieces[s->piece_count++] = (piece){(uint32_t)x << 16 | (uint32_t)y1, (uint32_t)x << 16 | (uint32_t)y2};
    to->pixels += y2 - y1;
    to->extent = cp_rect_union(to->extent, (cp_rect){x, y1, x + 1, y2});
}

static void add_polygon_pieces(scratch *s, item *to, cp_shape shape)
{
    cp_rect window = cp_rect_intersect(s->canvas, cp_box_cover(cp_shape_bounds(shape)));
    s->failed |= !CP_GROW(s->words, s->word_capacity,
                          cp_raster_words(cp_rect_width(window), cp_rect_height(window)) + 1);
    if (s->failed)
        return;
    cp_bitmap bitmap = cp_rasterize(shape, CP_IDENTITY_MAP, window, s->words);
    for (int x = window.x1; x < window.x2; x++)
        for (int y1, y2 = window.y1; cp_bitmap_next_run(&bitmap, x, &y1, &y2);)
            add_piece(s, to, x, y1, y2);
}

static void prepare(scratch *s, item *it, const cp_objects *all, bool is_truth)
{
    const cp_object *object = it->object;
    it->first_piece = s->piece_count;
    if (object->shape_kind == CP_SHAPE_POLYGONS)
        add_polygon_pieces(s, it,
                           (cp_shape){CP_SHAPE_POLYGONS, (const uint8_t *)all->shapes.data + object->shape});
    else if (object->shape_kind == CP_SHAPE_RUNS)
        for (cp_run_reader run = cp_runs_begin((const uint8_t *)all->shapes.data + object->shape);
             cp_runs_next(&run);)
            add_piece(s, it, (int)run.x, (int)run.y1, (int)run.y2);
    it->end_piece = s->piece_count;
    const double of_mask[4] = {it->extent.x1, it->extent.y1, cp_rect_width(it->extent),
                               cp_rect_height(it->extent)};
    memcpy(it->box, object->has_box ? object->box : of_mask, sizeof it->box);
    it->area[CP_MASKS] = object->shape_kind == CP_SHAPE_NONE ? it->box[2] * it->box[3] : (double)it->pixels;
    it->area[CP_BOXES] = object->has_box && !is_truth ? it->box[2] * it->box[3] : it->area[CP_MASKS];
    if (is_truth && isfinite(object->area))
        it->area[CP_BOXES] = it->area[CP_MASKS] = object->area;
}

static double box_iou(const item *found, const item *truth)
{
    const double *a = found->box, *b = truth->box;
    double width = CP_MIN(a[2] + a[0], b[2] + b[0]) - CP_MAX(a[0], b[0]),
           height = CP_MIN(a[3] + a[1], b[3] + b[1]) - CP_MAX(a[1], b[1]);
    if (width <= 0 || height <= 0)
        return 0;
    return width * height / (truth->object->crowd ? a[2] * a[3] : a[2] * a[3] + b[2] * b[3] - width * height);
}

static double mask_iou(const scratch *s, const item *found, const item *truth)
{
    int64_t shared = 0;
    if (2 * cp_rect_area(cp_rect_intersect(found->extent, truth->extent)) < found->pixels || !found->pixels)
        return 0; /* below the lowest threshold, whatever it is */
    for (size_t i = found->first_piece, k = truth->first_piece;
         i < found->end_piece && k < truth->end_piece;) {
        piece a = s->pieces[i], b = s->pieces[k];
        shared += CP_MAX((int64_t)CP_MIN(a.end, b.end) - CP_MAX(a.start, b.start), 0);
        *(a.end < b.end ? &i : &k) += 1;
    }
    return (double)shared /
           (double)(truth->object->crowd ? found->pixels : found->pixels + truth->pixels - shared);
}

static bool out_of_range(const item *it, int kind, int range)
{
    static const double limits[CP_RANGES][2] = {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
    return it->area[kind] < limits[range][0] || it->area[kind] > limits[range][1];
}

static bool is_ignored(const item *truth, int kind, int range)
{
    return truth->object->crowd || out_of_range(truth, kind, range) ||
           (kind == CP_MASKS && truth->object->shape_kind == CP_SHAPE_NONE);
}

/* An object that counts beats an ignored one, then the higher IoU wins, then the later in the file. */
static void match_one(const scratch *s, const item *found, item *truths, size_t truth_count, int kind,
                      cp_outcome *outcome)
{
    size_t count = 0;
    for (item *truth = truths; truth < truths + truth_count; truth++) {
        double iou = kind == CP_BOXES ? box_iou(found, truth) : mask_iou(s, found, truth);
        if (iou >= 0.5)
            s->overlaps[count++] = (overlap){truth, iou};
    }
    for (int at = 0; at < CP_RANGES * CP_THRESHOLDS; at++) {
        int range = at / CP_THRESHOLDS;
        uint64_t bit = (uint64_t)1 << at;
        double threshold = at % CP_THRESHOLDS == 9
                               ? 0.95
                               : at % CP_THRESHOLDS * ((0.95 - 0.5) / 9) + 0.5; /* as NumPy rounds them */
        const overlap *best = NULL;
        bool ignored = out_of_range(found, kind, range);
        for (const overlap *o = s->overlaps; o < s->overlaps + count; o++) {
            if (o->iou < threshold || (o->truth->taken & bit && !o->truth->object->crowd))
                continue;
            bool other = is_ignored(o->truth, kind, range);
            if (!best || (other == ignored ? o->iou >= best->iou : ignored)) {
                best = o;
                ignored = other;
            }
        }
        if (best)
            best->truth->taken |= bit;
        outcome->matched[kind] |= best ? bit : 0;
        outcome->ignored[kind] |= ignored ? bit : 0;
    }
}

static int compare_truths(const void *left, const void *right)
{
    const cp_object *a = ((const item *)left)->object, *b = ((const item *)right)->object;
    return a->category != b->category ? CP_ORDER(a->category, b->category) : CP_ORDER(a, b);
}

static int compare_detections(const void *left, const void *right)
{
    const cp_object *a = ((const item *)left)->object, *b = ((const item *)right)->object;
    return a->category == b->category && a->score != b->score ? CP_ORDER(b->score, a->score)
                                                              : compare_truths(left, right);
}

static item *sorted_items(const cp_objects *all, size_t first, size_t count,
                          int (*compare)(const void *, const void *))
{
    item *items = cp_alloc(count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i].object = &all->items[first + i];
    if (items)
        qsort(items, count, sizeof *items, compare);
    return items;
}

static void count_demands(const item *truths, size_t count, cp_matching *matching)
{
    for (size_t i = 0; i < count; i++) {
        if (!i || truths[i].object->category != truths[i - 1].object->category)
            matching->demands[matching->demand_count++].category = truths[i].object->category;
        for (int at = 0; at < CP_KINDS * CP_RANGES; at++)
            matching->demands[matching->demand_count - 1].wanted[at / CP_RANGES][at % CP_RANGES] +=
                !is_ignored(&truths[i], at / CP_RANGES, at % CP_RANGES);
    }
}

static void match_kind(const scratch *s, const item *found, item *truths, size_t truth_count, int kind,
                       cp_matching *matching)
{
    for (size_t i = 0; i < truth_count; i++)
        truths[i].taken = 0;
    for (size_t i = 0, first = 0, end = 0; i < matching->outcome_count; i++) {
        uint32_t category = found[i].object->category;
        while (first < truth_count && truths[first].object->category < category)
            first++;
        for (end = CP_MAX(end, first); end < truth_count && truths[end].object->category == category;)
            end++;
        match_one(s, &found[i], truths + first, end - first, kind, &matching->outcomes[i]);
    }
}

bool cp_match_image(const cp_truth *truth, uint32_t image, const cp_objects *detections, size_t first,
                    size_t count, size_t max_detections, cp_matching *matching)
{
    const cp_truth_image *about = &truth->images[image];
    size_t first_truth = truth->objects.image_starts[image],
           truth_count = truth->objects.image_starts[image + 1] - first_truth;
    item *truths = sorted_items(&truth->objects, first_truth, truth_count, compare_truths);
    item *found = sorted_items(detections, first, count, compare_detections);
    scratch s = {.canvas = {0, 0, about->width ? about->width : CP_MAX_SIDE,
                            about->height ? about->height : CP_MAX_SIDE},
                 .overlaps = cp_alloc(truth_count, sizeof(overlap))};
    *matching =
        (cp_matching){.outcomes = cp_alloc(count, sizeof(cp_outcome)),
                      .demands = cp_alloc(CP_MIN(truth_count, truth->category_ids.count), sizeof(cp_demand))};
    s.failed = !truths || !found || !s.overlaps || !matching->outcomes || !matching->demands;
    for (size_t i = 0; i < truth_count && !s.failed; i++)
        prepare(&s, &truths[i], &truth->objects, true);
    for (uint32_t i = 0, rank = 0, last = CP_NO_NAME; i < count && !s.failed; i++) {
        const cp_object *object = found[i].object;
        rank = object->category == last ? rank + 1 : 0;
        last = object->category;
        if (rank >= max_detections)
            continue;
        found[matching->outcome_count] = (item){.object = object};
        prepare(&s, &found[matching->outcome_count], detections, false);
        matching->outcomes[matching->outcome_count++] =
            (cp_outcome){object->score, object->category, about->order, .rank = rank};
        matching->has_masks |= object->shape_kind != CP_SHAPE_NONE;
    }
    for (int kind = 0; kind < CP_KINDS && !s.failed; kind++)
        match_kind(&s, found, truths, truth_count, kind, matching);
    if (!s.failed)
        count_demands(truths, truth_count, matching);
    free(truths);
    free(found);
    free(s.overlaps);
    free(s.pieces);
    free(s.words);
    return !s.failed;
}
