/* Starting a plan, and growing its tree. */
#include "transforms/sample.h"

#include <string.h>

#include "coco/slide_index.h"
#include "image/colors.h"

void cp_sample_carve(cp_sample *sample, cp_carver *carver, cp_room room)
{
    sample->room = room;
    CP_CARVE(carver, sample->instances, room.instances);
    CP_CARVE(carver, sample->labelled, room.instances);
    CP_CARVE(carver, sample->layers, room.layers);
    CP_CARVE(carver, sample->nodes, room.nodes);
}

bool cp_sample_has_room(cp_sample *sample, cp_room more)
{
    if ((size_t)sample->instance_count + more.instances > sample->room.instances ||
        (size_t)sample->layer_count + more.layers > sample->room.layers ||
        (size_t)sample->node_count + more.nodes > sample->room.nodes)
        sample->fault =
            "the sample has more parts than were planned; a transform of your own may pad 16 times and "
            "recolour 16 times";
    return !sample->fault;
}

static int add_layer(cp_sample *sample, const cp_image *image, cp_layer_role role)
{
    cp_layer *layer = &sample->layers[sample->layer_count];
    *layer = (cp_layer){.image = image, .map = CP_IDENTITY, .taps = cp_sample_canvas(sample), .role = role};
    cp_region_set(&layer->visible, cp_box_of_rect(layer->taps));
    return sample->layer_count++;
}

static cp_node *add_node(cp_sample *sample, cp_node_kind kind, int child)
{
    cp_node *node = &sample->nodes[sample->node_count++];
    *node = (cp_node){.kind = kind,
                      .child = child,
                      .next = CP_NO_NODE,
                      .map = CP_IDENTITY,
                      .place = CP_IDENTITY,
                      .canvas = cp_sample_size(sample)};
    return node;
}

static cp_instance instance_of(const cp_sample *sample, uint32_t number)
{
    const cp_annotation *annotation =
        cp_image_annotation(sample->origin.dataset, sample->origin.image, number);
    bool shaped = annotation->shape_kind != CP_SHAPE_NONE && (sample->with_masks || annotation->crowd);
    return (cp_instance){.annotation = annotation,
                         .box = cp_annotation_box(annotation),
                         .state = annotation->crowd ? CP_IGNORED : CP_LABELLED,
                         .shaped = shaped,
                         .has_mask = shaped};
}

void cp_sample_begin(cp_sample *sample, cp_origin origin, bool with_masks)
{
    const cp_image *image = origin.image;
    *sample = (cp_sample){.workspace = sample->workspace,
                          .room = sample->room,
                          .instances = sample->instances,
                          .labelled = sample->labelled,
                          .layers = sample->layers,
                          .nodes = sample->nodes,
                          .origin = origin,
                          .step_name = "the pipeline",
                          .width = image->info.width,
                          .height = image->info.height,
                          .with_masks = with_masks,
                          .deferred = image->slide_index != NULL,
                          .fresh_eraser = {114, 114, 114}};
    uint32_t count = sample->deferred ? 0 : image->count;
    if (!cp_sample_has_room(sample, (cp_room){.instances = count, .layers = 1, .nodes = 1}))
        return;
    add_layer(sample, image, CP_LAYER_SHOWN);
    add_node(sample, CP_NODE_IMAGE, CP_NO_NODE);
    sample->instance_count = (int)count;
    for (uint32_t i = 0; i < count; i++)
        sample->instances[i] = instance_of(sample, i);
    cp_sample_list_labelled(sample);
}

void cp_sample_take_instances(cp_sample *sample)
{
    if (!sample->deferred || sample->fault)
        return;
    sample->deferred = false;
    const cp_image *image = sample->origin.image;
    const cp_layer *layer = sample->layers;
    cp_rect window = cp_box_cover(cp_affine_box(cp_affine_inverse(layer->map), layer->visible.bounds));
    cp_keyed *found = sample->workspace->order;
    size_t count = cp_box_empty(layer->visible.bounds)
                       ? 0
                       : cp_slide_find(sample->origin.dataset, image, window, found, sample->room.instances);
    if (!cp_sample_has_room(sample, (cp_room){.instances = count}))
        return;
    sample->instance_count = (int)count;
    for (size_t i = 0; i < count; i++) {
        sample->instances[i] = instance_of(sample, found[i].index);
        sample->instances[i].box = cp_affine_box(layer->map, sample->instances[i].box);
    }
    cp_sample_list_labelled(sample);
    sample->counts.unseen += image->slide_index->instances - (size_t)sample->labelled_count;
}

cp_node *cp_sample_wrap(cp_sample *sample, cp_node_kind kind)
{
    if (!cp_sample_has_room(sample, (cp_room){.nodes = 1}))
        return NULL;
    cp_node *node = add_node(sample, kind, sample->root);
    sample->root = sample->node_count - 1;
    return node;
}

cp_node *cp_sample_bake(cp_sample *sample, cp_node_kind kind, cp_filter filter)
{
    cp_node *node = cp_sample_has_room(sample, (cp_room){.layers = 1}) ? cp_sample_wrap(sample, kind) : NULL;
    if (!node)
        return NULL;
    for (int i = 0; i < sample->layer_count; i++)
        sample->layers[i].sealed = true;
    node->layer = add_layer(sample, NULL, CP_LAYER_HELPER);
    node->picture.size = node->canvas;
    node->picture.filter = filter;
    return node;
}

void cp_sample_append_labels(cp_sample *sample, const cp_sample *other)
{
    for (cp_instance *instance = other->instances; instance < other->instances + other->instance_count;
         instance++) {
        instance->layer = (uint16_t)(instance->layer + sample->layer_count);
        instance->covers_first += sample->instance_count;
        instance->covers_end += sample->instance_count;
    }
    sample->cover_index = NULL;
    sample->layer_count += other->layer_count;
    sample->instance_count += other->instance_count;
}

int cp_sample_take_partner(cp_sample *sample, cp_sample *partner, int x, int y)
{
    int first = sample->node_count;
    sample->fault = sample->fault ? sample->fault : partner->fault;
    partner->nodes[partner->root].place = cp_affine_shift(x, y);
    cp_sample_move_labels(partner, cp_affine_shift(x, y));
    for (cp_node *node = partner->nodes; node < partner->nodes + partner->node_count; node++) {
        node->child += node->child == CP_NO_NODE ? 0 : first;
        node->next += node->next == CP_NO_NODE ? 0 : first;
        node->layer += sample->layer_count;
        node->first_instance += sample->instance_count;
        node->end_instance += sample->instance_count;
    }
    sample->node_count += partner->node_count;
    cp_sample_append_labels(sample, partner);
    if (partner->counts.erased && !sample->counts.erased)
        memcpy(sample->eraser, partner->eraser, sizeof sample->eraser);
    sample->counts.unseen += partner->counts.unseen;
    sample->counts.ignored += partner->counts.ignored;
    sample->counts.erased += partner->counts.erased;
    sample->counts.background += partner->counts.background;
    cp_sample_list_labelled(sample);
    return first + partner->root;
}

void cp_sample_paint_over(cp_sample *sample, const cp_rect *rects, int count, const float rgb[3])
{
    cp_node *last = &sample->nodes[sample->root];
    if (!cp_sample_has_room(sample, (cp_room){.nodes = 1 + (size_t)count}))
        return;
    cp_sample_wrap(sample, CP_NODE_PLACE);
    for (const cp_rect *rect = rects; rect < rects + count; rect++) {
        last->next = sample->node_count;
        last = add_node(sample, CP_NODE_PLACE, CP_NO_NODE);
        last->canvas = (cp_size){cp_rect_width(*rect), cp_rect_height(*rect)};
        last->place = cp_affine_shift(rect->x1, rect->y1);
        last->paint = (cp_paint){{rgb[0], rgb[1], rgb[2]}, sample->normalized};
    }
}

void cp_sample_recolor(cp_sample *sample, cp_recolor_fn fn, const double *values, int value_count)
{
    if (sample->normalized)
        sample->fault = "colours cannot be changed after Normalize, so put it later";
    else if (!fn || value_count < 0 || value_count > CP_RECOLOR_VALUES)
        sample->fault = "recolouring takes a function, and at most 8 values";
    cp_node *node = cp_sample_wrap(sample, CP_NODE_RECOLOR);
    if (!node)
        return;
    node->recolor.fn = fn;
    for (int i = 0; i < CP_RECOLOR_VALUES; i++)
        node->recolor.values[i] = i < value_count ? values[i] : 0;
    if (sample->counts.erased)
        fn(&sample->eraser[0], &sample->eraser[1], &sample->eraser[2], 1, node->recolor.values);
}

void cp_sample_map_levels(cp_sample *sample, const uint8_t table[256])
{
    cp_node *node = cp_sample_wrap(sample, CP_NODE_RECOLOR);
    if (!node)
        return;
    node->recolor.fn = cp_look_up_levels;
    memcpy(node->recolor.table, table, sizeof node->recolor.table);
    for (int c = 0; c < 3 && sample->counts.erased; c++)
        sample->eraser[c] = table[sample->eraser[c]];
}

double cp_sample_random(cp_sample *sample)
{
    return cp_random_unit(&sample->random);
}

int cp_sample_width(const cp_sample *sample)
{
    return sample->width;
}

int cp_sample_height(const cp_sample *sample)
{
    return sample->height;
}
