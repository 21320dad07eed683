/* The canvas is cut in two, again and again, into cells that each own some objects. A cell's tile is the
 * cell widened just enough to hold those whole, so tiles overlap only where an object needs it. */
#include "offline/tiling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/sort.h"

enum { NOBODY = -1 };

typedef struct {
    cp_rect pixels, whole;
    uint32_t item;
    int owner; /* the depth of the node that must hold it whole, or NOBODY */
} entry;

typedef struct {
    cp_rect cell;
    entry *entries; /* at least all that reach into its tile, in the order of the items */
    size_t count;
    int depth;
    entry *spare; /* room for as many again */
} node;

static bool owns(const node *part, const entry *e)
{
    return e->owner == part->depth;
}

typedef enum { BY_CENTER, ALL_TO_FIRST, ALL_TO_SECOND, RULES } straddle_rule;

typedef struct {
    bool vertical; /* the line parts left from right */
    int at;
    straddle_rule rule; /* who owns the objects on the line */
    double cost;
} cut;

bool cp_tile_shows(const cp_tiling *tiling, size_t item, cp_rect tile)
{
    cp_rect pixels = tiling->items[item].pixels;
    return cp_rect_overlaps(tile, pixels) &&
           (cp_rect_contains(tile, pixels) || tiling->shows(tiling->context, item, tile));
}

static bool small_enough(const cp_tiling *tiling, cp_rect tile)
{
    return cp_rect_width(tile) <= tiling->max_width && cp_rect_height(tile) <= tiling->max_height;
}

/* Masks are consulted only until the answer is certain. */
static bool allowed(const cp_tiling *tiling, const node *part, cp_rect tile)
{
    if (!small_enough(tiling, tile))
        return false;
    size_t least = 0, most = 0; /* that it shows */
    for (const entry *e = part->entries; e < part->entries + part->count; e++) {
        least += cp_rect_contains(tile, e->pixels);
        most += cp_rect_overlaps(tile, e->pixels);
    }
    for (const entry *e = part->entries; least <= tiling->max_items && most > tiling->max_items; e++) {
        if (!cp_rect_overlaps(tile, e->pixels) || cp_rect_contains(tile, e->pixels))
            continue;
        if (tiling->shows(tiling->context, e->item, tile))
            least++;
        else
            most--;
    }
    return most <= tiling->max_items;
}

static cp_rect tile_of(const node *part)
{
    cp_rect tile = part->cell;
    for (size_t i = 0; i < part->count; i++)
        if (owns(part, &part->entries[i]))
            tile = cp_rect_union(tile, part->entries[i].whole);
    return tile;
}

static bool add_tile(cp_tiling *tiling, cp_rect tile)
{
    if (!CP_GROW(tiling->tiles, tiling->tile_capacity, tiling->tile_count + 1))
        return false;
    tiling->tiles[tiling->tile_count++] = tile;
    return true;
}

/* ---- Choosing a cut ---- */

static cp_rect half_of(cp_rect cell, cut line, int side)
{
    *(line.vertical ? (side ? &cell.x1 : &cell.x2) : (side ? &cell.y1 : &cell.y2)) = line.at;
    return cell;
}

static int side_of(cp_rect whole, cut line)
{
    int low = line.vertical ? whole.x1 : whole.y1, high = line.vertical ? whole.x2 : whole.y2;
    return line.rule == BY_CENTER      ? low + high > 2 * line.at
           : line.rule == ALL_TO_FIRST ? low >= line.at
                                       : high > line.at;
}

/* A guess at the pixels that a tile will come to once it is cut far enough. Every final tile is charged a
 * border of one object, which favours few and square ones. */
static double expected_pixels(const cp_tiling *tiling, cp_rect tile, size_t items, double object_size)
{
    const double usual_fill = 0.8; /* of the limit, since pieces of neighbours count too */
    double width = cp_rect_width(tile), height = cp_rect_height(tile);
    double tiles =
        items <= tiling->max_items ? 1 : ceil((double)items / (usual_fill * (double)tiling->max_items));
    double least_across = width > tiling->max_width ? ceil((width + object_size) / tiling->max_width) : 1;
    double least_down = height > tiling->max_height ? ceil((height + object_size) / tiling->max_height) : 1;
    tiles = CP_MAX(tiles, least_across * least_down);
    double across = sqrt(tiles * width / height);
    across = CP_CLAMP(across, least_across, tiles / least_down);
    return (width + across * object_size) * (height + tiles / across * object_size);
}

static void try_cut(const cp_tiling *tiling, const node *part, cut line, double object_size, cut *best)
{
    for (line.rule = 0; line.rule < RULES; line.rule++) {
        cp_rect tiles[2] = {half_of(part->cell, line, 0), half_of(part->cell, line, 1)};
        size_t items[2] = {0, 0};
        for (const entry *e = part->entries; e < part->entries + part->count; e++) {
            int side = side_of(e->whole, line);
            if (owns(part, e))
                tiles[side] = cp_rect_union(tiles[side], e->whole);
        }
        for (const entry *e = part->entries; e < part->entries + part->count; e++)
            for (int side = 0; side < 2; side++)
                items[side] += cp_rect_overlaps(tiles[side], e->pixels);
        line.cost = expected_pixels(tiling, tiles[0], items[0], object_size) +
                    expected_pixels(tiling, tiles[1], items[1], object_size);
        if (line.cost < best->cost)
            *best = line;
    }
}

static double typical_size(const node *part)
{
    double sum = 0, count = 0;
    for (const entry *e = part->entries; e < part->entries + part->count; e++) {
        sum += owns(part, e) ? sqrt((double)cp_rect_area(e->whole)) : 0;
        count += owns(part, e);
    }
    return CP_MAX(sum / CP_MAX(count, 1), 8);
}

/* Lines keep an eighth away from the edges, which bounds the depth and avoids slivers. */
static cut best_cut(const cp_tiling *tiling, const node *part)
{
    enum { CANDIDATES = 48 };
    double object_size = typical_size(part);
    cut best = {.cost = INFINITY};
    for (int vertical = 0; vertical < 2; vertical++) {
        int start = vertical ? part->cell.x1 : part->cell.y1,
            length = vertical ? cp_rect_width(part->cell) : cp_rect_height(part->cell);
        int margin = cp_divide_up(length, 8), step = length / CANDIDATES + 1;
        /* From the middle outwards, so that a tie falls to the more even cut. */
        for (int away = 0; length / 2 - away >= margin; away += step) {
            try_cut(tiling, part, (cut){.vertical = vertical, .at = start + length / 2 - away}, object_size,
                    &best);
            try_cut(tiling, part, (cut){.vertical = vertical, .at = start + length / 2 + away}, object_size,
                    &best);
        }
    }
    return best;
}

/* ---- Cutting ---- */

static entry *largest_owned(const node *part)
{
    entry *largest = NULL;
    for (entry *e = part->entries; e < part->entries + part->count; e++)
        if (owns(part, e) && (!largest || cp_rect_area(e->whole) > cp_rect_area(largest->whole)))
            largest = e;
    return largest;
}

/* A tile that is being widened. */
typedef struct {
    cp_rect rect;
    size_t shown;
    entry *unseen; /* those that it does not show yet, and that a wider one might */
    size_t unseen_count;
} growing_tile;

/* Takes in a strip along one side, unless the tile would then show too many. Only an item that reaches into
 * the strip can come into view. */
static void try_strip(const cp_tiling *tiling, growing_tile *tile, cp_rect strip)
{
    cp_rect wider = cp_rect_union(tile->rect, strip);
    if (cp_rect_empty(strip) || !small_enough(tiling, wider))
        return;
    size_t appearing = 0; /* they are moved to the front */
    for (size_t i = 0; i < tile->unseen_count; i++) {
        entry e = tile->unseen[i];
        if (!cp_rect_overlaps(strip, e.pixels) || !cp_tile_shows(tiling, e.item, wider))
            continue;
        if (tile->shown + appearing == tiling->max_items)
            return;
        tile->unseen[i] = tile->unseen[appearing];
        tile->unseen[appearing++] = e;
    }
    tile->rect = wider;
    tile->shown += appearing;
    tile->unseen += appearing;
    tile->unseen_count -= appearing;
}

/* Widens an allowed tile within `room`, a side at a time, for as long as it stays allowed. */
static cp_rect widen(const cp_tiling *tiling, const node *part, cp_rect start, cp_rect room)
{
    growing_tile tile = {.rect = start, .unseen = part->spare};
    for (const entry *e = part->entries; e < part->entries + part->count; e++) {
        if (cp_tile_shows(tiling, e->item, start))
            tile.shown++;
        else
            tile.unseen[tile.unseen_count++] = *e;
    }
    for (int step = CP_MAX(cp_rect_width(room), cp_rect_height(room)); step > 0; step /= 2) {
        for (int side = 0; side < 4; side++) {
            cp_rect r = tile.rect;
            const cp_rect strips[] = {{r.x1 - step, r.y1, r.x1, r.y2},
                                      {r.x1, r.y1 - step, r.x2, r.y1},
                                      {r.x2, r.y1, r.x2 + step, r.y2},
                                      {r.x1, r.y2, r.x2, r.y2 + step}};
            try_strip(tiling, &tile, cp_rect_intersect(strips[side], room));
        }
    }
    return tile.rect;
}

/* Moves those that reach into the tile to the front, and returns how many they are. */
static size_t bring_forward(const node *part, cp_rect tile)
{
    size_t near = 0, far = 0;
    for (size_t i = 0; i < part->count; i++) {
        if (cp_rect_overlaps(tile, part->entries[i].pixels))
            part->entries[near++] = part->entries[i];
        else
            part->spare[far++] = part->entries[i];
    }
    memcpy(part->entries + near, part->spare, far * sizeof(entry));
    return near;
}

/* Undoes that, by merging. The items that the half owned are done with, and get no owner. */
static void put_back(const node *part, size_t near)
{
    entry *to = part->entries, *far = part->entries + near, *end = part->entries + part->count;
    memcpy(part->spare, part->entries, near * sizeof(entry));
    for (entry *e = part->spare; e < part->spare + near; e++) {
        while (far < end && far->item < e->item)
            *to++ = *far++;
        if (e->owner > part->depth)
            e->owner = NOBODY;
        *to++ = *e;
    }
}

/* The halves work within their parent's entries, so memory does not grow with the depth. `visit` returns
 * false if memory runs out or the work is stopped, and so does this. */
static bool visit_halves(cp_tiling *tiling, const node *part, cut line,
                         bool (*visit)(cp_tiling *, const node *))
{
    bool done = cp_progress_poll(tiling->progress, NULL) == CP_OK;
    for (int side = 0; done && side < 2; side++) {
        node half = *part;
        half.cell = half_of(part->cell, line, side);
        half.depth++;
        for (entry *e = part->entries; e < part->entries + part->count; e++)
            if (owns(part, e) && side_of(e->whole, line) == side)
                e->owner = half.depth;
        half.count = bring_forward(part, tile_of(&half));
        done = visit(tiling, &half);
        put_back(part, half.count);
    }
    return done;
}

static bool cover(cp_tiling *tiling, const node *part)
{
    enum { SMALLEST_USEFUL_SIDE = 16 };
    bool cell_covered = false;
    for (;;) {
        cp_rect tile = tile_of(part);
        const entry *largest = largest_owned(part);
        if (!largest && cell_covered)
            return true;
        if (allowed(tiling, part, tile))
            return add_tile(tiling, tile);
        if (!largest && small_enough(tiling, tile) &&
            CP_MAX(cp_rect_width(tile), cp_rect_height(tile)) <= SMALLEST_USEFUL_SIDE) {
            tiling->uncovered_pixels += cp_rect_area(tile);
            return true;
        }
        if (!largest || (!cell_covered && 3 * cp_rect_area(largest->whole) < cp_rect_area(part->cell)))
            break;
        /* Cutting the cell would hardly shrink this object's tile, so it gets one of its own. */
        cp_rect own = widen(tiling, part, largest->whole, tile);
        if (!add_tile(tiling, own) || cp_progress_poll(tiling->progress, NULL) != CP_OK)
            return false;
        cell_covered |= cp_rect_contains(own, part->cell);
        for (entry *e = part->entries; e < part->entries + part->count; e++)
            if (owns(part, e) && cp_rect_contains(own, e->whole))
                e->owner = NOBODY;
    }
    return visit_halves(tiling, part, best_cut(tiling, part), cover);
}

/* An object can be whole only if its own rectangle is an allowed tile. Only the objects near it matter, so
 * the search halves its way down to them. */
static bool find_unfit(cp_tiling *tiling, const node *part)
{
    enum { FEW = 256 };
    cp_rect cell = part->cell;
    bool vertical = cp_rect_width(cell) > cp_rect_height(cell);
    if (part->count <= FEW || CP_MAX(cp_rect_width(cell), cp_rect_height(cell)) <= 64) {
        for (const entry *e = part->entries; e < part->entries + part->count; e++)
            if (owns(part, e) && !allowed(tiling, part, e->whole))
                tiling->items[e->item].fit =
                    small_enough(tiling, e->whole) ? CP_UNFIT_TOO_CROWDED : CP_UNFIT_TOO_LARGE;
        return true;
    }
    cut line = {.vertical = vertical, .at = vertical ? (cell.x1 + cell.x2) / 2 : (cell.y1 + cell.y2) / 2};
    return visit_halves(tiling, part, line, find_unfit);
}

/* Neighbouring cells can both widen to the same tile. */
static bool drop_repeats(cp_tiling *tiling)
{
    cp_rect *tiles = tiling->tiles;
    size_t count = tiling->tile_count;
    cp_keyed *corners = cp_alloc(count + 1, sizeof *corners);
    if (!corners)
        return false;
    for (uint32_t i = 0; i < count; i++)
        corners[i] = (cp_keyed){tiles[i].y1 * 0x1p24 + tiles[i].x1, i};
    cp_sort_keyed(corners, count);
    for (size_t i = 0; i < count; i++)
        for (size_t k = i + 1; k < count && corners[k].key == corners[i].key; k++)
            if (memcmp(&tiles[corners[i].index], &tiles[corners[k].index], sizeof *tiles) == 0)
                tiles[corners[k].index] = (cp_rect){0};
    free(corners);
    tiling->tile_count = 0;
    for (size_t i = 0; i < count; i++)
        if (cp_rect_area(tiles[i]))
            tiles[tiling->tile_count++] = tiles[i];
    return true;
}

size_t cp_tiling_bytes(size_t item_count)
{
    return cp_size_mul(item_count, 2 * sizeof(entry));
}

/* The whole canvas owns every item that must be whole and is not known to be unfit. */
static void list_entries(const cp_tiling *tiling, const node *all)
{
    for (uint32_t i = 0; i < all->count; i++) {
        const cp_tile_item *item = &tiling->items[i];
        bool owned = !item->crowd && item->fit == CP_FITS;
        all->entries[i] =
            (entry){.pixels = item->pixels, .whole = item->whole, .item = i, .owner = owned ? 0 : NOBODY};
    }
}

cp_status cp_tiling_run(cp_tiling *tiling, cp_error *error)
{
    entry *entries = cp_alloc(cp_tiling_bytes(tiling->item_count), 1);
    if (!entries)
        return cp_fail_memory(error, "choosing tiles");
    node all = {.cell = tiling->canvas,
                .entries = entries,
                .count = tiling->item_count,
                .spare = entries + tiling->item_count};
    list_entries(tiling, &all);
    bool done = find_unfit(tiling, &all);
    list_entries(tiling, &all);
    done = done && cover(tiling, &all) && drop_repeats(tiling);
    free(entries);
    CP_TRY(cp_progress_poll(tiling->progress, error));
    return done ? CP_OK : cp_fail_memory(error, "choosing tiles");
}
