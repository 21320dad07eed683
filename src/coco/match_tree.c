#include "coco/match_tree.h"

enum { SETTINGS = CP_RANGES * CP_THRESHOLDS };

/* ---- Building ---- */

enum { CROWD_AXIS = 4, AXES };

static double coordinate(const cp_envelope *object, int axis)
{
    if (axis == CROWD_AXIS) /* so far off that crowds, whose IoU is another formula, split off first */
        return object->crowds ? 1e100 : 0;
    return axis % 2 ? object->reach[axis / 2].high : object->reach[axis / 2].low;
}

/* Moves the objects below the middle of the widest axis to the front, and returns their number. */
static uint32_t partition(const cp_match_node *nodes, uint32_t *objects, uint32_t count)
{
    int widest = 0;
    cp_interval spans[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        cp_interval span = {INFINITY, -INFINITY};
        for (uint32_t i = 0; i < count; i++) {
            double value = coordinate(&nodes[objects[i]].envelope, axis);
            span = (cp_interval){CP_MIN(span.low, value), CP_MAX(span.high, value)};
        }
        spans[axis] = span;
        if (span.high - span.low > spans[widest].high - spans[widest].low)
            widest = axis;
    }
    double middle = (spans[widest].low + spans[widest].high) / 2;
    uint32_t below = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t object = objects[i];
        if (coordinate(&nodes[object].envelope, widest) < middle) {
            objects[i] = objects[below];
            objects[below++] = object;
        }
    }
    return below;
}

/* Returns whether that changed the node. */
static bool gather_open(cp_match_node *nodes, uint32_t number)
{
    cp_match_node *node = &nodes[number];
    bool changed = false;
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        uint64_t open = nodes[node->children[0]].open[standing] | nodes[node->children[1]].open[standing];
        changed |= open != node->open[standing];
        node->open[standing] = open;
    }
    return changed;
}

static uint32_t build_node(cp_match_tree *tree, uint32_t *objects, uint32_t count, int depth)
{
    enum { DEEPEST_PARTITION = 64 }; /* halving after that bounds the recursion */
    if (count == 1)
        return objects[0];
    cp_match_node *nodes = tree->nodes;
    uint32_t below = depth < DEEPEST_PARTITION ? partition(nodes, objects, count) : 0;
    if (below == 0 || below == count)
        below = count / 2;
    uint32_t left = build_node(tree, objects, below, depth + 1);
    uint32_t right = build_node(tree, objects + below, count - below, depth + 1);
    uint32_t number = tree->node_count++;
    nodes[number] = (cp_match_node){.envelope = cp_join_envelopes(&nodes[left].envelope, &nodes[right].envelope),
                                    .last = CP_MAX(nodes[left].last, nodes[right].last),
                                    .children = {left, right}};
    nodes[left].parent = nodes[right].parent = number;
    gather_open(nodes, number);
    return number;
}

void cp_match_tree_build(cp_match_tree *tree, uint32_t object_count, uint32_t *scratch)
{
    tree->object_count = tree->node_count = object_count;
    for (uint32_t i = 0; i < object_count; i++)
        scratch[i] = tree->nodes[i].last = i;
    tree->root = object_count ? build_node(tree, scratch, object_count, 0) : 0;
}

/* ---- Searching ---- */

typedef struct {
    double iou;
    uint32_t object;
} candidate;

typedef struct {
    const cp_match_tree *tree;
    const cp_detection_query *query;
    uint64_t found[CP_STANDINGS]; /* the settings that have a best so far */
    candidate best[CP_STANDINGS][SETTINGS];
} search;

static uint64_t settings_reached(double iou)
{
    int reached = 0;
    while (reached < CP_THRESHOLDS - 1 && iou >= reached * ((0.95 - 0.5) / 9) + 0.5) /* as NumPy rounds them */
        reached++;
    reached += iou >= 0.95;
    const uint64_t in_every_range = CP_ALL_SETTINGS / ((1 << CP_THRESHOLDS) - 1);
    return (((uint64_t)1 << reached) - 1) * in_every_range;
}

static bool beats(candidate a, candidate b)
{
    return a.iou > b.iou || (a.iou == b.iou && a.object > b.object);
}

/* The settings, among `reached`, at which an object of the node with this standing is of any interest. */
static uint64_t wanted(const search *s, const cp_match_node *node, int standing, uint64_t reached)
{
    return node->open[standing] & reached & (standing == CP_COUNTED ? CP_ALL_SETTINGS : ~s->found[CP_COUNTED]);
}

static bool may_improve(const search *s, const cp_match_node *node, candidate at_best)
{
    uint64_t reached = settings_reached(at_best.iou);
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        uint64_t settings = wanted(s, node, standing, reached);
        if (settings & ~s->found[standing])
            return true;
        for (; settings; settings &= settings - 1)
            if (beats(at_best, s->best[standing][__builtin_ctzll(settings)]))
                return true;
    }
    return false;
}

static void consider(search *s, uint32_t object)
{
    candidate this = {.iou = s->query->iou(s->query->context, object), .object = object};
    uint64_t reached = settings_reached(this.iou);
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        uint64_t settings = wanted(s, &s->tree->nodes[object], standing, reached);
        for (uint64_t rest = settings; rest; rest &= rest - 1) {
            int at = __builtin_ctzll(rest);
            if (!(s->found[standing] >> at & 1) || beats(this, s->best[standing][at]))
                s->best[standing][at] = this;
        }
        s->found[standing] |= settings;
    }
}

static candidate best_case(const search *s, uint32_t number)
{
    const cp_match_node *node = &s->tree->nodes[number];
    return (candidate){.iou = s->query->bound(s->query->context, &node->envelope), .object = node->last};
}

/* The more promising child comes first, so that its match rules out most of the other. */
static void visit(search *s, uint32_t number, candidate at_best)
{
    const cp_match_node *node = &s->tree->nodes[number];
    if (!may_improve(s, node, at_best))
        return;
    if (number < s->tree->object_count) {
        consider(s, number);
        return;
    }
    candidate cases[2] = {best_case(s, node->children[0]), best_case(s, node->children[1])};
    int first = beats(cases[1], cases[0]);
    visit(s, node->children[first], cases[first]);
    visit(s, node->children[!first], cases[!first]);
}

static void close_settings(cp_match_tree *tree, uint32_t number, int standing, uint64_t settings)
{
    if (tree->nodes[number].envelope.crowds)
        return;
    tree->nodes[number].open[standing] &= ~settings;
    while (number != tree->root && gather_open(tree->nodes, tree->nodes[number].parent))
        number = tree->nodes[number].parent;
}

void cp_match_tree_take(cp_match_tree *tree, const cp_detection_query *query, uint64_t matched[CP_STANDINGS])
{
    search s = {.tree = tree, .query = query};
    if (tree->object_count)
        visit(&s, tree->root, best_case(&s, tree->root));
    matched[CP_COUNTED] = s.found[CP_COUNTED];
    matched[CP_IGNORED_TRUTH] = s.found[CP_IGNORED_TRUTH] & ~s.found[CP_COUNTED];
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        for (uint64_t rest = matched[standing]; rest;) {
            uint32_t object = s.best[standing][__builtin_ctzll(rest)].object;
            uint64_t others = rest;
            while (others && s.best[standing][__builtin_ctzll(others)].object == object)
                others &= others - 1;
            close_settings(tree, object, standing, rest & ~others);
            rest = others;
        }
    }
}
