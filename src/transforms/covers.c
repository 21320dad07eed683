#include "transforms/covers.h"

#include <limits.h>

/* A later enlargement can show an overlap that is now too thin to cover a pixel. */
enum { MARGIN = 2 };

typedef struct {
    cp_rect reach;  /* around the covers below this node, with the margin */
    int covers_end; /* the largest `covers_end` among them */
    uint32_t cover; /* of a leaf */
} tree_node;

struct cp_cover_index {
    uint64_t version; /* equals the `cover_version` of the sample that is indexed */
    size_t count;

    /* A bounding volume hierarchy. Node n has children 2n and 2n + 1, and leaves start at node `count`. */
    tree_node *tree;

    /* The sweep paints covers into `hidden` in this order, as the instances that are drawn get lower. */
    cp_keyed *by_end;
    size_t painted;
    int lowest, highest; /* the instances for which `hidden` can be brought up to date without clearing it */
    cp_bitmap hidden;
    size_t hidden_capacity;
};

cp_cover_index *cp_cover_index_carve(cp_carver *carver, size_t instances, cp_size canvas)
{
    cp_cover_index parts = {.hidden_capacity = cp_bitmap_words(canvas.width, canvas.height)}, *index;
    CP_CARVE(carver, index, 1);
    CP_CARVE(carver, parts.tree, cp_size_mul(instances, 2));
    CP_CARVE(carver, parts.by_end, instances);
    CP_CARVE(carver, parts.hidden.words, parts.hidden_capacity);
    if (index)
        *index = parts;
    return index;
}

/* ---- The tree ---- */

static cp_rect cover_reach(const cp_sample *sample, const cp_instance *instance)
{
    return cp_instance_cover_reach(instance, cp_layer_of(sample, instance));
}

static cp_rect reach_with_margin(const cp_sample *sample, const cp_instance *cover)
{
    cp_rect reach = cover_reach(sample, cover);
    return (cp_rect){reach.x1 - MARGIN, reach.y1 - MARGIN, reach.x2 + MARGIN, reach.y2 + MARGIN};
}

/* The bits of the centre's coordinates, interleaved. Sorting by it keeps neighbours together. */
static double morton_code(cp_rect rect)
{
    uint32_t x = (uint32_t)(rect.x1 + rect.x2) / 2, y = (uint32_t)(rect.y1 + rect.y2) / 2, code = 0;
    for (int bit = 0; bit < 16; bit++)
        code |= (x >> bit & 1) << 2 * bit | (y >> bit & 1) << (2 * bit + 1);
    return code;
}

static void join_children(tree_node *tree, size_t node)
{
    const tree_node *left = &tree[2 * node], *right = left + 1;
    tree[node] = (tree_node){.reach = cp_rect_union(left->reach, right->reach),
                             .covers_end = CP_MAX(left->covers_end, right->covers_end)};
}

/* Indexes the covers that have all these bits in `pasted_by`. The new version matches no sample. */
static void build_index(const cp_sample *sample, uint8_t pasted_by)
{
    cp_cover_index *index = sample->workspace->covers;
    cp_keyed *order = index->by_end;
    size_t count = 0;
    for (uint32_t i = 0; i < (uint32_t)sample->instance_count; i++) {
        const cp_instance *cover = &sample->instances[i];
        if (cover->covers_first < cover->covers_end && (cover->pasted_by & pasted_by) == pasted_by)
            order[count++] = (cp_keyed){.key = morton_code(reach_with_margin(sample, cover)), .index = i};
    }
    cp_sort_keyed(order, count);
    for (size_t i = 0; i < count; i++) {
        const cp_instance *cover = &sample->instances[order[i].index];
        index->tree[count + i] = (tree_node){.reach = reach_with_margin(sample, cover),
                                             .covers_end = cover->covers_end,
                                             .cover = order[i].index};
        order[i].key = -cover->covers_end;
    }
    for (size_t node = count; node-- > 1;)
        join_children(index->tree, node);
    cp_sort_keyed(order, count);
    index->count = count;
    index->highest = -1; /* no sweep has begun */
    index->version++;
}

void cp_sample_index_covers(cp_sample *sample)
{
    cp_cover_index *index = sample->workspace->covers;
    if (sample->cover_index == index && sample->cover_version == index->version)
        return;
    build_index(sample, 0);
    sample->cover_index = index;
    sample->cover_version = index->version;
}

/* For the covers of instance `under` that come within the margin of a rectangle. */
typedef struct {
    int under;
    cp_rect within;
    size_t node; /* the next to visit, or 0 */
    size_t leaf; /* the last found */
} tree_search;

static tree_search begin_search(const cp_sample *sample, int under, cp_rect within)
{
    return (tree_search){.under = under, .within = within, .node = sample->workspace->covers->count ? 1 : 0};
}

/* The next node in depth-first order that is not below this one, or 0. */
static size_t node_after(size_t node)
{
    while (node % 2)
        node /= 2;
    return node ? node + 1 : 0;
}

/* NULL after the last. */
static cp_instance *next_cover(const cp_sample *sample, tree_search *search)
{
    const cp_cover_index *index = sample->workspace->covers;
    while (search->node) {
        size_t at = search->node;
        const tree_node *node = &index->tree[at];
        bool is_leaf = at >= index->count;
        bool matters = search->under < node->covers_end && cp_rect_overlaps(node->reach, search->within);
        search->node = matters && !is_leaf ? 2 * at : node_after(at);
        if (matters && is_leaf && sample->instances[node->cover].covers_first <= search->under) {
            search->leaf = at;
            return &sample->instances[node->cover];
        }
    }
    return NULL;
}

static void remove_leaf(tree_node *tree, size_t leaf)
{
    tree[leaf] = (tree_node){0};
    for (size_t node = leaf / 2; node; node /= 2)
        join_children(tree, node);
}

void cp_sample_mark_covered(cp_sample *sample, uint8_t pasted_by)
{
    build_index(sample, pasted_by);
    for (int i = 0; i < sample->instance_count; i++) {
        cp_instance *under = &sample->instances[i];
        if (under->state == CP_GONE)
            continue;
        tree_search search = begin_search(sample, i, cp_instance_reach(sample, under));
        if (next_cover(sample, &search)) {
            under->covered = true;
            under->measured = false;
        }
    }
}

/* Covers come after what they cover, so the loop reaches those that lie on a marked one in turn. A cover
 * leaves the tree once it is decided, or a pile of instances would take quadratic time. */
void cp_sample_mark_nudged_covers(cp_sample *sample, uint8_t bit)
{
    build_index(sample, 0);
    for (int i = 0; i < sample->instance_count; i++) {
        if (!(sample->instances[i].pasted_by & bit))
            continue;
        cp_rect reach = cover_reach(sample, &sample->instances[i]);
        tree_search search = begin_search(sample, i, reach);
        for (cp_instance *cover; (cover = next_cover(sample, &search));) {
            if (cover->nudged && cp_rect_overlaps(reach, cover_reach(sample, cover)))
                cover->pasted_by |= bit;
            if (!cover->nudged || cover->pasted_by & bit)
                remove_leaf(sample->workspace->covers->tree, search.leaf);
        }
    }
}

/* ---- The sweep ---- */

void cp_sample_begin_sweep(cp_sample *sample)
{
    cp_cover_index *index = sample->workspace->covers;
    if (!index || cp_bitmap_words(sample->width, sample->height) > index->hidden_capacity)
        return;
    cp_sample_index_covers(sample);
    index->lowest = index->highest = INT_MAX;
}

static cp_bitmap draw_cover(cp_sample *sample, const cp_instance *cover, cp_rect window)
{
    return cp_instance_draw_cover_in(sample, cover, cp_layer_of(sample, cover), window,
                                     sample->workspace->cover_words);
}

/* Makes `hidden` the union of the covers of instance `under`. It starts again where the sweep passes from the
 * instances of one image to those of another, which the covers painted so far may not hide. */
static void sweep_to(cp_sample *sample, cp_cover_index *index, int under)
{
    if (under < index->lowest) {
        index->hidden = cp_bitmap_clear(index->hidden.words, cp_sample_canvas(sample));
        index->painted = 0;
        index->lowest = 0;
    }
    for (; index->painted < index->count; index->painted++) {
        const cp_instance *cover = &sample->instances[index->by_end[index->painted].index];
        if (cover->covers_end <= under)
            break;
        if (cover->covers_first > under)
            continue;
        cp_bitmap pixels = draw_cover(sample, cover, index->hidden.rect);
        cp_bitmap_paint(&index->hidden, &pixels, true);
        index->lowest = CP_MAX(index->lowest, cover->covers_first);
    }
    index->highest = under;
}

void cp_cut_out_covers(cp_sample *sample, int under, const cp_bitmap *bitmap)
{
    cp_sample_index_covers(sample);
    cp_cover_index *index = sample->workspace->covers;
    if (under <= index->highest && cp_rect_contains(cp_sample_canvas(sample), bitmap->rect)) {
        sweep_to(sample, index, under);
        cp_bitmap_paint(bitmap, &index->hidden, false);
        return;
    }
    tree_search search = begin_search(sample, under, bitmap->rect);
    for (const cp_instance *cover; (cover = next_cover(sample, &search));) {
        cp_bitmap pixels = draw_cover(sample, cover, bitmap->rect);
        cp_bitmap_paint(bitmap, &pixels, false);
    }
}
