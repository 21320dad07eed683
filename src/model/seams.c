#include "model/seams.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/graph.h"

#define MASK_ROOM (8 * CP_MIB)

struct cd_piece {
    cd_object object;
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

size_t cd_seams_bytes(size_t most_wanted)
{
    return 2 * survivors(most_wanted) * (sizeof(cd_piece) + sizeof(cp_keyed)) + MASK_ROOM;
}

cp_status cd_seams_open(cd_seams *seams, size_t most_wanted, float iou_threshold, cp_error *error)
{
    seams->iou_threshold = iou_threshold;
    seams->masks.room = MASK_ROOM;
    seams->pieces = cp_alloc(2 * survivors(most_wanted), sizeof *seams->pieces);
    seams->order = cp_alloc(2 * survivors(most_wanted), sizeof *seams->order);
    return seams->pieces && seams->order ? CP_OK : cp_fail_memory(error, "detections");
}

void cd_seams_free(cd_seams *seams)
{
    free(seams->pieces);
    free(seams->order);
    cp_spool_free(&seams->masks);
    for (size_t i = 0; i < CP_COUNT(seams->scratch); i++)
        free(seams->scratch[i].lengths);
}

void cd_seams_begin(cd_seams *seams, cd_tile_grid grid, cp_map to_image, cp_rect image, size_t wanted)
{
    seams->grid = grid;
    seams->to_image = to_image;
    seams->image = image;
    seams->wanted = wanted;
    seams->capacity = 2 * survivors(wanted);
    seams->count = seams->taken = seams->masks.length = 0;
    seams->least_score = -1;
}

/* ---- Collecting ---- */

static void rank_pieces(cd_seams *seams)
{
    for (size_t i = 0; i < seams->count; i++)
        seams->order[i] = (cp_keyed){-seams->pieces[i].object.score, (uint32_t)i};
    cp_sort_keyed(seams->order, seams->count);
}

static void prune(cd_seams *seams)
{
    size_t kept = survivors(seams->wanted), count = seams->count;
    rank_pieces(seams);
    seams->least_score = (float)-seams->order[kept - 1].key;
    for (size_t i = kept; i < count; i++)
        seams->pieces[seams->order[i].index].used = true;
    seams->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!seams->pieces[i].used)
            seams->pieces[seams->count++] = seams->pieces[i];
}

bool cd_seams_needs(const cd_seams *seams, int tile, cd_object object)
{
    return object.score > seams->least_score && cd_tile_owns(&seams->grid, tile, object.box);
}

cp_status cd_seams_add(cd_seams *seams, int tile, cd_object object, const cp_rle *mask, cp_error *error)
{
    if (seams->count == seams->capacity)
        prune(seams);
    seams->pieces[seams->count++] =
        (cd_piece){object, tile, CD_NONE, false, (uint32_t)mask->count, seams->masks.length};
    return cp_spool_add(&seams->masks, mask->lengths, mask->count * sizeof *mask->lengths, error);
}

/* ---- Joining ---- */

static cp_status load_mask(cd_seams *seams, const cd_piece *piece, cp_rle *mask, cp_error *error)
{
    if (!CP_GROW(mask->lengths, mask->capacity, piece->run_count))
        return cp_fail_memory(error, "a mask");
    mask->count = piece->run_count;
    return cp_spool_read(&seams->masks, piece->runs_at, mask->lengths, mask->count * sizeof *mask->lengths,
                         error);
}

/* Within its box too, since a model that has learnt boxes alone has masks that cover anything. */
static cp_status load_part(cd_seams *seams, const cd_piece *piece, cp_rect shared, cp_rle *part,
                           cp_error *error)
{
    cp_box seen = cp_box_clip(piece->object.box, cp_box_of_rect(shared));
    CP_TRY(load_mask(seams, piece, &seams->scratch[LOADED], error));
    cp_rle_clip(part, &seams->scratch[LOADED], seams->image,
                cp_box_pixels(cp_map_box(seams->to_image, seen)));
    return CP_OK;
}

static bool reaches_past(const cd_seams *seams, const cd_piece *piece, const cd_piece *other)
{
    return !cp_rect_contains(cd_tile_rect(&seams->grid, other->tile), cp_box_pixels(piece->object.box));
}

/* Where both tiles show both, this is NMS. Otherwise the masks must agree in the part that the tiles share.
 */
static cp_status same_object(cd_seams *seams, const cd_piece *a, const cd_piece *b, bool *same,
                             cp_error *error)
{
    cp_box first = a->object.box, second = b->object.box;
    double common = a->object.label == b->object.label ? cp_box_area(cp_box_clip(first, second)) : 0;
    *same = common > seams->iou_threshold * (cp_box_area(first) + cp_box_area(second) - common);
    if (*same || common == 0 || (!reaches_past(seams, a, b) && !reaches_past(seams, b, a)))
        return CP_OK;
    cp_rle *rles = seams->scratch;
    cp_rect shared =
        cp_rect_intersect(cd_tile_rect(&seams->grid, a->tile), cd_tile_rect(&seams->grid, b->tile));
    CP_TRY(load_part(seams, a, shared, &rles[FIRST], error));
    CP_TRY(load_part(seams, b, shared, &rles[SECOND], error));
    cp_rle_unite(&rles[LOADED], &rles[FIRST], &rles[SECOND], seams->image);
    int64_t either = cp_rle_area(&rles[LOADED]),
            both = cp_rle_area(&rles[FIRST]) + cp_rle_area(&rles[SECOND]) - either;
    *same = 2 * both > either;
    return CP_OK;
}

static cd_piece *first_of_tile(const cd_seams *seams, int tile)
{
    size_t low = 0;
    for (size_t high = seams->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (seams->pieces[middle].tile < tile)
            low = middle + 1;
        else
            high = middle;
    }
    return &seams->pieces[low];
}

/* An object takes one piece from each tile. */
static void append_piece(const cd_seams *seams, cd_piece *chain, const cd_piece *piece)
{
    while (chain->tile != piece->tile && chain->next != CD_NONE)
        chain = &seams->pieces[chain->next];
    if (chain->tile != piece->tile)
        chain->next = (int)(piece - seams->pieces);
}

/* Uses up what another tile reports of the same object, and keeps it if it shows more. */
static cp_status follow_into(cd_seams *seams, cd_piece *best, const cd_piece *own, int tile, cp_error *error)
{
    if (tile == own->tile ||
        !cp_rect_overlaps(cp_box_cover(own->object.box), cd_tile_rect(&seams->grid, tile)))
        return CP_OK;
    for (cd_piece *other = first_of_tile(seams, tile);
         other < seams->pieces + seams->count && other->tile == tile; other++) {
        if (other->used)
            continue;
        CP_TRY(same_object(seams, own, other, &other->used, error));
        if (other->used && reaches_past(seams, other, own))
            append_piece(seams, best, other);
    }
    return CP_OK;
}

static cp_status take_in(cd_seams *seams, const cd_piece *piece, cp_box *box, cp_error *error)
{
    cp_rle *rles = seams->scratch;
    CP_TRY(load_mask(seams, piece, &rles[LOADED], error));
    cp_rle_unite(&rles[FIRST], &rles[WHOLE], &rles[LOADED], seams->image);
    cp_rle united = rles[FIRST];
    rles[FIRST] = rles[WHOLE];
    rles[WHOLE] = united;
    cp_box more = piece->object.box;
    *box = (cp_box){fmin(box->x1, more.x1), fmin(box->y1, more.y1), fmax(box->x2, more.x2),
                    fmax(box->y2, more.y2)};
    return CP_OK;
}

static cp_status assemble(cd_seams *seams, cd_piece *best, cd_object *object, cp_error *error)
{
    best->used = true;
    *object = best->object;
    CP_TRY(load_mask(seams, best, &seams->scratch[WHOLE], error));
    for (const cd_piece *own = best; own; own = own->next == CD_NONE ? NULL : &seams->pieces[own->next]) {
        if (own != best)
            CP_TRY(take_in(seams, own, &object->box, error));
        cp_rect around = cd_tiles_around(&seams->grid, own->tile);
        for (int row = around.y1; row < around.y2; row++)
            for (int column = around.x1; column < around.x2; column++)
                CP_TRY(follow_into(seams, best, own, row * seams->grid.x.count + column, error));
    }
    for (size_t i = 0; i < CP_COUNT(seams->scratch); i++)
        if (seams->scratch[i].failed)
            return cp_fail_memory(error, "a mask");
    return CP_OK;
}

cp_status cd_seams_next(cd_seams *seams, cd_object *object, const cp_rle **mask, cp_error *error)
{
    *mask = NULL;
    if (!seams->taken)
        rank_pieces(seams);
    while (seams->wanted && seams->taken < seams->count) {
        cd_piece *best = &seams->pieces[seams->order[seams->taken++].index];
        if (best->used)
            continue;
        seams->wanted--;
        *mask = &seams->scratch[WHOLE];
        return assemble(seams, best, object, error);
    }
    return CP_OK;
}
