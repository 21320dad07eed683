#include "transforms/warp.h"

#include <string.h>

#include "transforms/covers.h"

/* Repeated objects are labelled until there are this many times the instances; the rest are ignored. */
enum { REPEAT_FACTOR = 4 };

static int shared_pixels(cp_border border, int side)
{
    return border == CP_BORDER_REFLECT_101 && side > 1;
}

static int tile_at(cp_border border, int side, double position)
{
    int shared = shared_pixels(border, side);
    return cp_floor((position - shared / 2.0) / (side - shared));
}

cp_rect cp_tiles_within(cp_border border, cp_size picture, cp_box box)
{
    return (cp_rect){tile_at(border, picture.width, box.x1), tile_at(border, picture.height, box.y1),
                     tile_at(border, picture.width, box.x2) + 1, tile_at(border, picture.height, box.y2) + 1};
}

static cp_axis tile_axis(cp_border border, int side, int tile)
{
    double start = (double)tile * (side - shared_pixels(border, side));
    return border != CP_BORDER_WRAP && tile % 2 ? (cp_axis){-1, start + side} : (cp_axis){1, start};
}

cp_affine cp_tile_map(cp_border border, cp_size picture, int column, int row)
{
    return cp_affine_of(
        (cp_map){tile_axis(border, picture.width, column), tile_axis(border, picture.height, row)});
}

static void trim(cp_border border, int side, int tile, bool halved, double *start, double *end)
{
    double shared = shared_pixels(border, side);
    bool starts_nearer = (tile > 0) == (tile % 2 == 0);
    *start = halved ? shared / 2 : tile && starts_nearer ? shared : 0;
    *end = side - (halved ? shared / 2 : tile && !starts_nearer ? shared : 0);
}

cp_box cp_tile_part(cp_border border, cp_size picture, int column, int row, bool halved)
{
    cp_box part;
    trim(border, picture.width, column, halved, &part.x1, &part.x2);
    trim(border, picture.height, row, halved, &part.y1, &part.y2);
    return part;
}

/* Appends copies of the first layers and instances, moved to one tile. */
static void repeat_labels(cp_sample *sample, int layers, int instances, cp_affine to_tile, cp_box part)
{
    if (!cp_sample_has_room(sample, (cp_room){.instances = (size_t)instances, .layers = (size_t)layers}))
        return;
    cp_sample copy = {.layers = sample->layers + sample->layer_count,
                      .instances = sample->instances + sample->instance_count,
                      .layer_count = layers,
                      .instance_count = instances};
    memcpy(copy.layers, sample->layers, (size_t)layers * sizeof *copy.layers);
    memcpy(copy.instances, sample->instances, (size_t)instances * sizeof *copy.instances);
    for (int i = 0; i < layers; i++)
        cp_region_crop(&copy.layers[i].visible, part);
    for (int i = 0; i < instances; i++)
        copy.instances[i].measured = false;
    cp_sample_move_labels(&copy, to_tile);
    cp_sample_append_labels(sample, &copy);
}

static void repeat_around(cp_sample *sample, const cp_warp *warp)
{
    cp_size picture = cp_sample_size(sample);
    cp_rect tiles = cp_tiles_within(warp->border, picture,
                                    cp_affine_box(cp_affine_inverse(warp->map), cp_box_of_size(warp->size)));
    int layers = sample->layer_count, instances = sample->instance_count;
    /* A tile may show what later crops leave out of the picture itself. */
    for (int i = 0; i < layers; i++)
        sample->layers[i].sealed = true;
    for (int row = tiles.y1; row < tiles.y2; row++)
        for (int column = tiles.x1; column < tiles.x2; column++)
            if (row || column)
                repeat_labels(sample, layers, instances, cp_tile_map(warp->border, picture, column, row),
                              cp_tile_part(warp->border, picture, column, row, false));
}

/* The instances from `first` on are copies in the border. Those out of view are not counted as lost. */
static void label_repeats(cp_sample *sample, int first, int most_labelled, bool ignore)
{
    cp_sample_begin_sweep(sample);
    for (int i = sample->instance_count - 1; i >= first; i--)
        if (sample->instances[i].state == CP_LABELLED)
            cp_instance_measure(sample, &sample->instances[i]);
    int labelled = 0;
    for (cp_instance *instance = sample->instances; instance < sample->instances + sample->instance_count;
         instance++) {
        if (instance->state != CP_LABELLED)
            continue;
        bool repeat = instance >= sample->instances + first;
        if (repeat && !instance->mask.area) {
            instance->state = CP_GONE;
        } else if (repeat && (ignore || labelled == most_labelled)) {
            instance->state = CP_IGNORED;
            sample->counts.ignored++;
        } else {
            labelled++;
        }
        instance->measured = instance->measured && instance->shaped;
    }
}

void cp_instance_note_box_share(cp_instance *instance, cp_box kept)
{
    if (instance->state == CP_LABELLED && !cp_box_empty(instance->box))
        instance->box_lost =
            1 - (1 - instance->box_lost) * (float)(cp_box_area(kept) / cp_box_area(instance->box));
}

void cp_sample_note_box_shares(cp_sample *sample, cp_box view)
{
    for (int i = 0; i < sample->instance_count; i++)
        cp_instance_note_box_share(&sample->instances[i], cp_box_clip(sample->instances[i].box, view));
}

void cp_sample_warp(cp_sample *sample, const cp_warp *warp)
{
    bool repeats = warp->border != CP_BORDER_CONSTANT && warp->border != CP_BORDER_REPLICATE;
    int own = sample->instance_count, labelled = sample->labelled_count;
    if (warp->border == CP_BORDER_REPLICATE && cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){0}))
        sample->nodes[sample->root].spills = true;
    if (warp->nearest)
        cp_sample_set_nearest(sample, true);
    if (repeats)
        repeat_around(sample, warp);
    cp_node *node = cp_sample_wrap(sample, repeats ? CP_NODE_TILE : CP_NODE_PLACE);
    if (!node)
        return;
    if (repeats)
        node->border = warp->border;
    else
        node->paint = (cp_paint){{warp->rgb[0], warp->rgb[1], warp->rgb[2]}, sample->normalized};
    cp_sample_move(sample, warp->map, warp->size);
    if (sample->fault)
        return;
    cp_sample_note_box_shares(sample, cp_box_of_size(warp->size));
    cp_sample_crop_layers(sample);
    label_repeats(sample, own, REPEAT_FACTOR * labelled, warp->ignore_repeats);
    cp_sample_crop_labels(sample, warp->clip_boxes);
}

void cp_bound_warp_border(cp_bounds *bounds, cp_border border, double tiles, bool ignore_repeats)
{
    if (border == CP_BORDER_CONSTANT)
        return;
    if (border == CP_BORDER_REPLICATE) {
        cp_bounds_bake(bounds);
        bounds->room.nodes = cp_size_add(bounds->room.nodes, 1);
        return;
    }
    const cp_bounds own = *bounds;
    cp_bounds_add(bounds, &own, (size_t)fmin(tiles, 1e9) - 1);
    bounds->room.nodes = own.room.nodes;
    size_t most = ignore_repeats ? own.max_instances : cp_size_mul(own.max_instances, REPEAT_FACTOR);
    bounds->max_instances = CP_MIN(bounds->max_instances, most);
    bounds->max_masks = ignore_repeats ? own.max_masks : CP_MIN(bounds->max_masks, most);
}
