#include "model/predict/tile_merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/hull.h"
#include "base/memory.h"
#include "base/rotated_box.h"
#include "model/graph/graph.h"
#include "model/predict/rotated_pieces.h"

#define MASK_ROOM (8 * CP_MIB)

struct cd_piece {
    cd_tile_object object;
    int tile;
    int next; /* of the same object, or CD_NONE */
    bool used;
    uint32_t run_count;
    uint64_t runs_at;
};

enum { WHOLE, LOADED, FIRST, SECOND };

/* Half as many again as are wanted stay after a pruning, since some will turn out to be one object. */
static size_t survivors(size_t wanted)
{
    return wanted + wanted / 2 + 64;
}

size_t cd_tile_merge_bytes(size_t most_wanted)
{
    return 2 * survivors(most_wanted) * (sizeof(cd_piece) + sizeof(cp_keyed)) + MASK_ROOM;
}

cp_status cd_tile_merge_open(cd_tile_merge *merge, size_t most_wanted, float iou_threshold, cp_error *error)
{
    merge->iou_threshold = iou_threshold;
    merge->masks.room = MASK_ROOM;
    merge->pieces = cp_alloc(2 * survivors(most_wanted), sizeof *merge->pieces);
    merge->order = cp_alloc(2 * survivors(most_wanted), sizeof *merge->order);
    return merge->pieces && merge->order ? CP_OK : cp_fail_memory(error, "detections");
}

void cd_tile_merge_free(cd_tile_merge *merge)
{
    free(merge->pieces);
    free(merge->order);
    cp_spool_free(&merge->masks);
    for (size_t i = 0; i < CP_COUNT(merge->scratch); i++)
        free(merge->scratch[i].lengths);
}

void cd_tile_merge_begin(cd_tile_merge *merge, cd_tile_grid grid, cp_map to_image, cp_rect image,
                         size_t wanted)
{
    merge->grid = grid;
    merge->to_image = to_image;
    merge->image = image;
    merge->wanted = wanted;
    merge->capacity = 2 * survivors(wanted);
    merge->count = 0;
    merge->taken = 0;
    merge->masks.length = 0;
    merge->least_score = -1;
}

/* ---- Collecting ---- */

static void rank_pieces(cd_tile_merge *merge)
{
    for (size_t i = 0; i < merge->count; i++)
        merge->order[i] = (cp_keyed){-merge->pieces[i].object.score, (uint32_t)i};
    cp_sort_keyed(merge->order, merge->count);
}

static void prune(cd_tile_merge *merge)
{
    size_t kept = survivors(merge->wanted);
    size_t count = merge->count;
    rank_pieces(merge);
    merge->least_score = (float)-merge->order[kept - 1].key;
    for (size_t i = kept; i < count; i++)
        merge->pieces[merge->order[i].index].used = true;
    merge->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!merge->pieces[i].used)
            merge->pieces[merge->count++] = merge->pieces[i];
}

bool cd_tile_merge_needs(const cd_tile_merge *merge, int tile, cd_tile_object object)
{
    return object.score > merge->least_score && cd_tile_owns(&merge->grid, tile, object.box);
}

cp_status cd_tile_merge_add(cd_tile_merge *merge, int tile, cd_tile_object object, const cp_rle *mask,
                            cp_error *error)
{
    if (merge->count == merge->capacity)
        prune(merge);
    merge->pieces[merge->count++] = (cd_piece){.object = object,
                                               .tile = tile,
                                               .next = CD_NONE,
                                               .run_count = (uint32_t)mask->count,
                                               .runs_at = merge->masks.length};
    return cp_spool_add(&merge->masks, mask->lengths, mask->count * sizeof *mask->lengths, error);
}

/* ---- Joining ---- */

static cp_status load_mask(cd_tile_merge *merge, const cd_piece *piece, cp_rle *mask, cp_error *error)
{
    if (!CP_GROW(mask->lengths, mask->capacity, piece->run_count))
        return cp_fail_memory(error, "a mask");
    mask->count = piece->run_count;
    return cp_spool_read(&merge->masks, piece->runs_at, mask->lengths, mask->count * sizeof *mask->lengths,
                         error);
}

/* Clips the mask to `shared` and to its box, since a model trained on boxes alone has arbitrary masks. */
static cp_status load_part(cd_tile_merge *merge, const cd_piece *piece, cp_rect shared, cp_rle *part,
                           cp_error *error)
{
    cp_box seen = cp_box_clip(piece->object.box, cp_box_of_rect(shared));
    CP_TRY(load_mask(merge, piece, &merge->scratch[LOADED], error));
    cp_rle_clip(part, &merge->scratch[LOADED], merge->image,
                cp_box_pixels(cp_map_box(merge->to_image, seen)));
    return CP_OK;
}

/* A rotated box is not clipped, and no tile shows the part that lies outside the image. */
static bool tile_shows(const cd_tile_merge *merge, int tile, const cd_tile_object *object)
{
    cp_box box = object->box;
    if (object->rotated)
        box = cp_box_clip(box, (cp_box){0, 0, merge->grid.x.length, merge->grid.y.length});
    return cp_rect_contains(cd_tile_rect(&merge->grid, tile), cp_box_pixels(box));
}

static bool reaches_past(const cd_tile_merge *merge, const cd_piece *piece, const cd_piece *other)
{
    return !tile_shows(merge, other->tile, &piece->object);
}

static cp_rect shared_by_tiles(const cd_tile_merge *merge, const cd_piece *a, const cd_piece *b)
{
    return cp_rect_intersect(cd_tile_rect(&merge->grid, a->tile), cd_tile_rect(&merge->grid, b->tile));
}

/* If both tiles show both boxes, this is NMS. Otherwise the masks must agree where the tiles overlap. */
static cp_status same_object(cd_tile_merge *merge, const cd_piece *a, const cd_piece *b, bool *same,
                             cp_error *error)
{
    cp_box first = a->object.box, second = b->object.box;
    double common = a->object.label == b->object.label ? cp_box_area(cp_box_clip(first, second)) : 0;
    *same = common > merge->iou_threshold * (cp_box_area(first) + cp_box_area(second) - common);
    if (*same || common == 0 || (!reaches_past(merge, a, b) && !reaches_past(merge, b, a)))
        return CP_OK;
    cp_rle *rles = merge->scratch;
    cp_rect shared = shared_by_tiles(merge, a, b);
    CP_TRY(load_part(merge, a, shared, &rles[FIRST], error));
    CP_TRY(load_part(merge, b, shared, &rles[SECOND], error));
    cp_rle_unite(&rles[LOADED], &rles[FIRST], &rles[SECOND], merge->image);
    int64_t either = cp_rle_area(&rles[LOADED]);
    int64_t both = cp_rle_area(&rles[FIRST]) + cp_rle_area(&rles[SECOND]) - either;
    *same = 2 * both > either;
    return CP_OK;
}

static cd_piece *first_of_tile(const cd_tile_merge *merge, int tile)
{
    size_t low = 0;
    for (size_t high = merge->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (merge->pieces[middle].tile < tile)
            low = middle + 1;
        else
            high = middle;
    }
    return &merge->pieces[low];
}

/* An object takes one piece from each tile. */
static void append_piece(const cd_tile_merge *merge, cd_piece *chain, const cd_piece *piece)
{
    while (chain->tile != piece->tile && chain->next != CD_NONE)
        chain = &merge->pieces[chain->next];
    if (chain->tile != piece->tile)
        chain->next = (int)(piece - merge->pieces);
}

/* As for upright boxes, but NMS is so strict that it also takes a neighbour which overlaps a little. That
 * must not widen the object, so a piece is joined only if it agrees, or if its tile shows all of `own` too.
 */
static void follow_rotated(const cd_tile_merge *merge, cd_piece *best, const cd_piece *own, cd_piece *other)
{
    const double agreement = 1.0 / 3; /* the IoU of two that are half their width apart */
    const cd_tile_object *a = &own->object;
    const cd_tile_object *b = &other->object;
    if (a->label != b->label || cp_box_empty(cp_box_clip(a->box, b->box)))
        return;
    bool shows_more = reaches_past(merge, other, own);
    bool shows_less = reaches_past(merge, own, other);
    cp_box shared = cp_box_of_rect(shared_by_tiles(merge, own, other));
    bool agrees = (shows_more || shows_less) && cd_rotated_iou_within(a->rbox, b->rbox, shared) > agreement;
    other->used = agrees || cp_rotated_iou(a->rbox, b->rbox) > merge->iou_threshold;
    if (other->used && shows_more && (agrees || !shows_less))
        append_piece(merge, best, other);
}

/* Uses up what another tile reports of the same object, and keeps it if it shows more. */
static cp_status follow_into(cd_tile_merge *merge, cd_piece *best, const cd_piece *own, int tile,
                             cp_error *error)
{
    if (tile == own->tile ||
        !cp_rect_overlaps(cp_box_cover(own->object.box), cd_tile_rect(&merge->grid, tile)))
        return CP_OK;
    for (cd_piece *other = first_of_tile(merge, tile);
         other < merge->pieces + merge->count && other->tile == tile; other++) {
        if (other->used)
            continue;
        if (own->object.rotated) {
            follow_rotated(merge, best, own, other);
            continue;
        }
        CP_TRY(same_object(merge, own, other, &other->used, error));
        if (other->used && reaches_past(merge, other, own))
            append_piece(merge, best, other);
    }
    return CP_OK;
}

static cp_status take_in(cd_tile_merge *merge, const cd_piece *piece, cp_box *box, cp_error *error)
{
    cp_rle *rles = merge->scratch;
    CP_TRY(load_mask(merge, piece, &rles[LOADED], error));
    cp_rle_unite(&rles[FIRST], &rles[WHOLE], &rles[LOADED], merge->image);
    cp_rle united = rles[FIRST];
    rles[FIRST] = rles[WHOLE];
    rles[WHOLE] = united;
    cp_box more = piece->object.box;
    *box = (cp_box){fmin(box->x1, more.x1), fmin(box->y1, more.y1), fmax(box->x2, more.x2),
                    fmax(box->y2, more.y2)};
    return CP_OK;
}

/* A tile that shows all that is known of an object, and more, has the better view of it. */
static void take_in_rotated(const cd_tile_merge *merge, const cd_piece *piece, cd_tile_object *object)
{
    if (tile_shows(merge, piece->tile, object))
        memcpy(object->rbox, piece->object.rbox, sizeof object->rbox);
    else
        cd_join_rotated_piece(object->rbox, piece->object.rbox);
    object->box = cp_rotated_bounds(object->rbox);
}

static cp_status assemble(cd_tile_merge *merge, cd_piece *best, cd_tile_object *object, cp_error *error)
{
    best->used = true;
    *object = best->object;
    CP_TRY(load_mask(merge, best, &merge->scratch[WHOLE], error));
    for (const cd_piece *own = best; own; own = own->next == CD_NONE ? NULL : &merge->pieces[own->next]) {
        if (own != best && object->rotated)
            take_in_rotated(merge, own, object);
        else if (own != best)
            CP_TRY(take_in(merge, own, &object->box, error));
        cp_rect around = cd_tiles_around(&merge->grid, own->tile);
        for (int row = around.y1; row < around.y2; row++)
            for (int column = around.x1; column < around.x2; column++)
                CP_TRY(follow_into(merge, best, own, row * merge->grid.x.count + column, error));
    }
    for (size_t i = 0; i < CP_COUNT(merge->scratch); i++)
        if (merge->scratch[i].failed)
            return cp_fail_memory(error, "a mask");
    return CP_OK;
}

cp_status cd_tile_merge_next(cd_tile_merge *merge, cd_tile_object *object, const cp_rle **mask,
                             cp_error *error)
{
    *mask = NULL;
    if (!merge->taken)
        rank_pieces(merge);
    while (merge->wanted && merge->taken < merge->count) {
        cd_piece *best = &merge->pieces[merge->order[merge->taken++].index];
        if (best->used)
            continue;
        merge->wanted--;
        *mask = &merge->scratch[WHOLE];
        return assemble(merge, best, object, error);
    }
    return CP_OK;
}
