#include "coco/match_tree.h"

enum { ROOT = 0, SETTINGS = CP_RANGES * CP_THRESHOLDS };

/* ---- Building ---- */

enum { CENTER_X, CENTER_Y, WIDTH, HEIGHT, RISE, GROUP, AXES };

/* The widest axis is split, so the weights say what the bounds are most sensitive to. First of all, crowds
 * are parted from instances, and the ranges of area from each other. */
static double coordinate(const cp_match_node *object, int axis)
{
    enum { SHAPE_WEIGHT = 4 };
    const cp_envelope *envelope = &object->envelope;
    cp_interval x = envelope->reach[0], y = envelope->reach[1];
    switch (axis) {
    case CENTER_X:
        return (x.low + x.high) / 2;
    case CENTER_Y:
        return (y.low + y.high) / 2;
    case WIDTH:
        return SHAPE_WEIGHT * (x.high - x.low);
    case HEIGHT:
        return SHAPE_WEIGHT * (y.high - y.low);
    case RISE:
        return envelope->band.top.slope * (x.high - x.low);
    default:
        return 1e20 * (envelope->crowds ? -1 : (double)object->open[CP_COUNTED]);
    }
}

/* Moves the objects below the middle of the widest axis to the front, and returns their number. */
static uint32_t partition(const cp_match_node *nodes, uint32_t *objects, uint32_t count)
{
    int widest = 0;
    cp_interval spans[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        cp_interval span = {INFINITY, -INFINITY};
        for (uint32_t i = 0; i < count; i++) {
            double value = coordinate(&nodes[objects[i]], axis);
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
        if (coordinate(&nodes[object], widest) < middle) {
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
        uint64_t open = nodes[node->children].open[standing] | nodes[node->children + 1].open[standing];
        changed |= open != node->open[standing];
        node->open[standing] = open;
    }
    return changed;
}

/* Nodes are laid out depth first, so that a search stays within a few pages of memory. */
static void build_node(cp_match_tree *tree, uint32_t number, uint32_t *objects, uint32_t count, int depth)
{
    enum { DEEPEST_PARTITION = 64 }; /* halving after that bounds the recursion */
    cp_match_node *nodes = tree->nodes;
    if (count == 1) {
        nodes[number] = tree->objects[objects[0]];
        nodes[number].last = objects[0];
        return;
    }
    uint32_t below = depth < DEEPEST_PARTITION ? partition(tree->objects, objects, count) : 0;
    if (below == 0 || below == count)
        below = count / 2;
    uint32_t left = tree->node_count++, right = tree->node_count++;
    build_node(tree, left, objects, below, depth + 1);
    build_node(tree, right, objects + below, count - below, depth + 1);
    nodes[number] =
        (cp_match_node){.envelope = cp_join_envelopes(&nodes[left].envelope, &nodes[right].envelope),
                        .last = CP_MAX(nodes[left].last, nodes[right].last),
                        .children = left};
    nodes[left].parent = nodes[right].parent = number;
    gather_open(nodes, number);
}

void cp_match_tree_build(cp_match_tree *tree, uint32_t object_count, uint32_t *scratch)
{
    for (uint32_t i = 0; i < object_count; i++)
        scratch[i] = i;
    tree->node_count = object_count > 0;
    if (object_count)
        build_node(tree, ROOT, scratch, object_count, 0);
}

/* ---- Searching ---- */

typedef struct {
    double iou;
    uint32_t object;
} candidate;

/* The best object so far at some settings. One is usually the best at many. */
typedef struct {
    candidate best;
    uint32_t leaf;
    uint64_t settings;
} lead;

typedef struct {
    uint64_t settings; /* of all the leads, no two of which share one */
    int count;
    lead leads[SETTINGS];
} leaders;

typedef struct {
    const cp_match_tree *tree;
    const cp_detection_query *query;
    uint64_t settings; /* that are searched */
    leaders found[CP_STANDINGS];
} search;

/* The thresholds are as NumPy rounds them. */
static uint64_t settings_reached(double iou)
{
    static const double thresholds[CP_THRESHOLDS] = {
        0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95};
    if (!(iou >= thresholds[0]))
        return 0;
    int nearest = (int)(CP_MIN(iou, 0.95) * 20 - 9.5); /* they are a twentieth apart */
    int reached = nearest + (iou >= thresholds[nearest]);
    const uint64_t in_every_range = CP_ALL_SETTINGS / ((1 << CP_THRESHOLDS) - 1);
    return (((uint64_t)1 << reached) - 1) * in_every_range;
}

static bool beats(candidate a, candidate b)
{
    return (a.iou > b.iou) | ((a.iou == b.iou) & (a.object > b.object)); /* no branch could predict these */
}

/* The settings at which an object of the node, with this standing and IoU, would take the lead. */
static uint64_t settings_won(const search *s, const cp_match_node *node, int standing, candidate challenger,
                             uint64_t reached)
{
    uint64_t won = node->open[standing] & reached;
    if (standing != CP_COUNTED)
        won &= ~s->found[CP_COUNTED].settings;
    const leaders *found = &s->found[standing];
    for (int i = 0, count = won ? found->count : 0; i < count; i++)
        won &= ~(found->leads[i].settings * !beats(challenger, found->leads[i].best));
    return won;
}

static void take_lead(leaders *found, lead new_lead)
{
    int kept = 0;
    for (int i = 0; i < found->count; i++) {
        found->leads[i].settings &= ~new_lead.settings;
        if (found->leads[i].settings)
            found->leads[kept++] = found->leads[i];
    }
    found->leads[kept] = new_lead;
    found->count = kept + 1;
    found->settings |= new_lead.settings;
}

static void consider(search *s, uint32_t leaf)
{
    const cp_match_node *node = &s->tree->nodes[leaf];
    candidate challenger = {.iou = s->query->iou(s->query->context, node), .object = node->last};
    uint64_t reached = settings_reached(challenger.iou) & s->settings;
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        uint64_t won = settings_won(s, node, standing, challenger, reached);
        if (won)
            take_lead(&s->found[standing], (lead){.best = challenger, .leaf = leaf, .settings = won});
    }
}

/* Detections come in the order of their scores, so from anywhere, and a large tree is not in the cache. */
static void prefetch_pair(const cp_match_node *pair)
{
    enum { CACHE_LINE = 64 };
    for (size_t offset = 0; offset < 2 * sizeof *pair; offset += CACHE_LINE)
        __builtin_prefetch((const char *)pair + offset);
}

/* `wanted` has the settings of each standing that the node's parent could win. */
static candidate best_case(const search *s, uint32_t number, const uint64_t wanted[CP_STANDINGS])
{
    const cp_match_node *node = &s->tree->nodes[number];
    if (!((node->open[CP_COUNTED] & wanted[CP_COUNTED]) |
          (node->open[CP_IGNORED_TRUTH] & wanted[CP_IGNORED_TRUTH])))
        return (candidate){0};
    prefetch_pair(&s->tree->nodes[node->children]);
    return (candidate){.iou = s->query->bound(s->query->context, &node->envelope), .object = node->last};
}

/* The more promising child comes first, so that its match rules out most of the other. */
static void visit(search *s, uint32_t number, candidate at_best)
{
    uint64_t reached = settings_reached(at_best.iou) & s->settings;
    if (!reached)
        return;
    const cp_match_node *node = &s->tree->nodes[number];
    const uint64_t won[CP_STANDINGS] = {settings_won(s, node, CP_COUNTED, at_best, reached),
                                        settings_won(s, node, CP_IGNORED_TRUTH, at_best, reached)};
    if (!(won[CP_COUNTED] | won[CP_IGNORED_TRUTH]))
        return;
    if (!node->children) {
        consider(s, number);
        return;
    }
    candidate cases[2] = {best_case(s, node->children, won), best_case(s, node->children + 1, won)};
    uint32_t first = beats(cases[1], cases[0]);
    visit(s, node->children + first, cases[first]);
    visit(s, node->children + !first, cases[!first]);
}

static void close_settings(cp_match_tree *tree, uint32_t number, int standing, uint64_t settings)
{
    if (tree->nodes[number].envelope.crowds)
        return;
    tree->nodes[number].open[standing] &= ~settings;
    while (number != ROOT && gather_open(tree->nodes, tree->nodes[number].parent))
        number = tree->nodes[number].parent;
}

static void search_and_close(cp_match_tree *tree, search *s, uint64_t matched[CP_STANDINGS])
{
    const uint64_t wanted[CP_STANDINGS] = {s->settings, s->settings};
    if (tree->node_count)
        visit(s, ROOT, best_case(s, ROOT, wanted));
    matched[CP_COUNTED] = s->found[CP_COUNTED].settings;
    matched[CP_IGNORED_TRUTH] = s->found[CP_IGNORED_TRUTH].settings & ~matched[CP_COUNTED];
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        const leaders *found = &s->found[standing];
        for (const lead *l = found->leads; l < found->leads + found->count; l++)
            close_settings(tree, l->leaf, standing, l->settings & matched[standing]);
    }
}

void cp_match_tree_take(cp_match_tree *tree, const cp_detection_query *query, uint64_t matched[CP_STANDINGS])
{
    search s = {.tree = tree, .query = query, .settings = CP_ALL_SETTINGS};
    search_and_close(tree, &s, matched);
}

cp_match cp_match_tree_take_at(cp_match_tree *tree, const cp_detection_query *query, int setting)
{
    search s = {.tree = tree, .query = query, .settings = (uint64_t)1 << setting};
    uint64_t matched[CP_STANDINGS];
    search_and_close(tree, &s, matched);
    for (int standing = 0; standing < CP_STANDINGS; standing++) {
        candidate best = s.found[standing].leads[0].best;
        if (matched[standing])
            return (cp_match){.standing = standing, .object = best.object, .iou = best.iou};
    }
    return (cp_match){.standing = CP_STANDINGS};
}

cp_match cp_match_tree_find(const cp_match_tree *tree, const cp_detection_query *query)
{
    search s = {.tree = tree, .query = query, .settings = 1};
    const uint64_t wanted[CP_STANDINGS] = {[CP_COUNTED] = s.settings};
    if (tree->node_count)
        visit(&s, ROOT, best_case(&s, ROOT, wanted));
    if (!s.found[CP_COUNTED].settings)
        return (cp_match){.standing = CP_STANDINGS};
    candidate best = s.found[CP_COUNTED].leads[0].best;
    return (cp_match){.standing = CP_COUNTED, .object = best.object, .iou = best.iou};
}
