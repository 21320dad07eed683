/* The plan of one sample, which is all that transforms edit: a tree of what to draw, and the instances. */
#ifndef CP_TRANSFORMS_SAMPLE_H
#define CP_TRANSFORMS_SAMPLE_H

#include "base/memory.h"
#include "base/random.h"
#include "base/region.h"
#include "base/sort.h"
#include "coco/dataset.h"
#include "coco/raster.h"
#include "image/filters.h"
#include "transforms/kept_masks.h"
#include "transforms/remap.h"

enum { CP_RECOLOR_VALUES = 8, CP_NO_NODE = -1 };

/* A sample that is rendered whole has sides of up to CP_MAX_SIDE. On the way there, it may be an enlarged
 * slide. */
enum { CP_MAX_PLAN_SIDE = 4000000 };

static inline cp_box cp_box_of_size(cp_size size)
{
    return (cp_box){0, 0, size.width, size.height};
}

/* ---- Layers: one for each use of a source image in the sample ---- */

typedef enum {
    CP_LAYER_SHOWN,   /* it is what the sample shows in its region, but for later layers */
    CP_LAYER_BLENDED, /* mixup's partner */
    CP_LAYER_PASTED,  /* it shows only within its instances that cover others */
    CP_LAYER_HELPER   /* it only serves a node */
} cp_layer_role;

typedef struct cp_layer {
    const cp_image *image;
    cp_affine map;     /* from the image to the sample */
    cp_region visible; /* the part of the sample that shows the image */
    cp_rect taps;      /* the image's pixels that resampling may draw on */
    cp_layer_role role;
    bool nearest;
    bool sealed; /* `taps` and `nearest` are final */
    bool frozen; /* `map` and `visible` are final too */

    /* The last remap, if any, and the layer as it was before that. `map` is then an affine approximation, and
     * `visible` may be too large. */
    const struct cp_layer *before;
    const cp_remap *remap;
} cp_layer;

/* ---- Instances ---- */

typedef enum { CP_LABELLED, CP_IGNORED, CP_ERASED, CP_GONE } cp_instance_state;

typedef struct {
    const cp_annotation *annotation;
    cp_box box;
    cp_mask_measure mask;         /* of what is visible, if `measured` */
    cp_kept_mask kept;            /* its pixels, if `measured` */
    int covers_first, covers_end; /* the instances that it was pasted over, whatever becomes of it */
    float nudge[4];               /* if `nudged`, InstaBoost's move of it: xx, yx, x0 and y0 */
    float box_lost;               /* the share of its box that warps have moved out of view, for Albu */
    uint16_t layer;
    uint8_t state;     /* cp_instance_state */
    uint8_t pasted_by; /* a bit for each mixing step */
    bool shaped : 1;   /* its pixels are those of its shape; otherwise those of its box */
    bool has_mask : 1; /* the batch gets its mask */
    bool measured : 1, nudged : 1;
    bool fitted : 1;  /* its box is that of its mask at some earlier size */
    bool covered : 1; /* some other may lie over it */
} cp_instance;

/* ---- The tree ---- */

/* A flat colour. */
typedef struct {
    float rgb[3];
    bool normalized; /* given after Normalize, and so in its units */
} cp_paint;

/* What lies beyond the edges of a warped picture; OpenCV's numbers. */
typedef enum {
    CP_BORDER_CONSTANT,
    CP_BORDER_REPLICATE,
    CP_BORDER_REFLECT,
    CP_BORDER_WRAP,
    CP_BORDER_REFLECT_101
} cp_border;

typedef enum {
    CP_NODE_IMAGE,
    CP_NODE_PLACE,   /* its children in order, over a colour */
    CP_NODE_RECOLOR, /* its child, pixel by pixel */
    CP_NODE_TILE,    /* its child, repeated or mirrored in all directions */
    CP_NODE_BLEND,   /* the mean of its two children */
    CP_NODE_PASTE,   /* its first child, and its second within some instances */
    CP_NODE_FILTER,  /* its child is rendered at its own size, filtered, and then used as an image is */
    CP_NODE_NUDGE,   /* the same, with its instances moved */
    CP_NODE_REMAP    /* the same, with its pixels moved; but holes leave them to the child */
} cp_node_kind;

/* A node's content is mapped onto its canvas, which it fills, and that is placed in its parent's content. */
typedef struct cp_node {
    cp_node_kind kind;
    int child, next;
    cp_affine map, place;
    cp_size canvas;
    bool spills;                      /* its edge pixels are replicated over all of its parent */
    int layer;                        /* of an image or a picture */
    int first_instance, end_instance; /* that are pasted or nudged */
    union {
        cp_paint paint;
        struct {
            cp_recolor_fn fn;
            union {
                double values[CP_RECOLOR_VALUES];
                uint8_t table[256];
            };
        } recolor;
        cp_border border;
        struct {
            int layer_shift; /* from an instance's layer to the frozen one */
            uint8_t bit;
        } paste;
        struct {
            cp_size size;
            bool nearest; /* of a remap */
            union {
                cp_filter filter;
                cp_remap remap;
            };
        } picture;
    };
} cp_node;

/* ---- The whole ---- */

typedef struct cp_cover_index cp_cover_index;

/* A thread's scratch memory for the sample that it is working on. */
typedef struct {
    uint64_t *raster_words, *cover_words;
    size_t raster_capacity; /* of each */
    uint64_t *remap_words;  /* one bitmap of a remap's output */
    size_t remap_capacity;
    cp_keyed *order;        /* one for each instance of a plan */
    cp_cover_index *covers; /* NULL if the pipeline puts no instance on another */
    cp_mask_store *kept;    /* the plan's own, while it is being made; NULL keeps no masks */
} cp_workspace;

typedef struct {
    size_t instances, layers, nodes;
} cp_room;

/* What a sample is made from. */
typedef struct {
    const cp_dataset *dataset;
    const cp_image *image;
    cp_random random;
    const uint32_t *partners; /* the images that mixing draws from */
    size_t partner_count;
    int view;                /* below the pipeline's `views` */
    const uint32_t *avoided; /* images that cannot be decoded, and so are no partners */
    size_t avoided_count;
} cp_origin;

struct cp_sample {
    /* The owner provides these. */
    cp_workspace *workspace;
    cp_room room;
    cp_instance *instances;
    uint32_t *labelled; /* positions in `instances`, ascending */
    cp_layer *layers;   /* the first is of the origin's image */
    cp_node *nodes;

    cp_origin origin;
    cp_random random;            /* of the step that is running */
    const struct cp_step *until; /* a partner's pipeline stops before this */
    const char *step_name;       /* the last to run */
    const char *fault;           /* how that step misused the sample */

    int width, height;
    int instance_count, labelled_count, layer_count, node_count, root;
    bool with_masks;
    bool deferred; /* it is a slide, whose instances are listed only once a step needs them */
    bool normalized;
    uint8_t eraser[3], fresh_eraser[3]; /* with and without the recolouring since the last erasure */
    cp_counts counts;

    /* Where its covers were last indexed. Whatever moves or adds a layer must set this to NULL. */
    const cp_cover_index *cover_index;
    uint64_t cover_version;
};

/* Provides the arrays. */
void cp_sample_carve(cp_sample *sample, cp_carver *carver, cp_room room);

/* Starts the plan of an unchanged image. A slide begins `deferred`. */
void cp_sample_begin(cp_sample *sample, cp_origin origin, bool with_masks);

/* Lists the instances of a deferred sample: those that its layer still shows. The rest count as unseen. */
void cp_sample_take_instances(cp_sample *sample);

static inline cp_instance *cp_sample_instance(const cp_sample *sample, int number)
{
    return &sample->instances[sample->labelled[number]];
}

static inline cp_layer *cp_layer_of(const cp_sample *sample, const cp_instance *instance)
{
    return &sample->layers[instance->layer];
}

static inline cp_size cp_sample_size(const cp_sample *sample)
{
    return (cp_size){sample->width, sample->height};
}

static inline cp_rect cp_sample_canvas(const cp_sample *sample)
{
    return (cp_rect){0, 0, sample->width, sample->height};
}

static inline cp_point cp_sample_middle(const cp_sample *sample)
{
    return (cp_point){.x = sample->width / 2.0, .y = sample->height / 2.0};
}

/* False, with a fault, if the plan would outgrow its arrays. */
bool cp_sample_has_room(cp_sample *sample, cp_room more);

/* Makes a new root, with the old one as its first child; NULL after a fault. */
cp_node *cp_sample_wrap(cp_sample *sample, cp_node_kind kind);

/* The same for a node that is rendered as an intermediate image. It gets a layer, and the earlier layers are
 * sealed. */
cp_node *cp_sample_bake(cp_sample *sample, cp_node_kind kind, cp_filter filter);

/* Takes in the layers and instances of another plan, which lie just past its own. */
void cp_sample_append_labels(cp_sample *sample, const cp_sample *other);

/* Takes in all of a partner, whose canvas is placed at a point. Returns its root. */
int cp_sample_take_partner(cp_sample *sample, cp_sample *partner, int x, int y);

/* Paints over the pixels, and leaves the labels. */
void cp_sample_paint_over(cp_sample *sample, const cp_rect *rects, int count, const float rgb[3]);

/* Recolours each channel through a table. */
void cp_sample_map_levels(cp_sample *sample, const uint8_t table[256]);

/* ---- geometry.c ---- */

/* Maps the instances and layers alone. */
void cp_sample_move_labels(cp_sample *sample, cp_affine by);

/* For a map that takes the canvas exactly onto one of this size. */
void cp_sample_move(cp_sample *sample, cp_affine by, cp_size size);

void cp_sample_set_nearest(cp_sample *sample, bool nearest);
void cp_sample_crop_to(cp_sample *sample, cp_rect part, bool clip_boxes);
void cp_sample_pad_with(cp_sample *sample, cp_rect canvas, const float rgb[3]);

/* The first cuts the layers to the canvas. The second also drops the instances that are then out of sight. */
void cp_sample_crop_layers(cp_sample *sample);
void cp_sample_crop_labels(cp_sample *sample, bool clip_boxes);
void cp_sample_clip_boxes(cp_sample *sample);

/* ---- instances.c ---- */

/* Rebuilds `labelled`. Call it after changing an instance's state. */
void cp_sample_list_labelled(cp_sample *sample);

/* Measures the labelled instances, and drops those of which no pixel shows. */
void cp_sample_drop_unseen(cp_sample *sample);

/* The same, and then fits each box to the pixels of its mask. */
void cp_sample_fit_boxes(cp_sample *sample);

/* Removes an instance that is out of view, and counts it as unseen. */
void cp_instance_lose(cp_sample *sample, cp_instance *instance);

/* The map from the instance's annotation to the sample, given that of its image. */
cp_affine cp_instance_map(const cp_instance *instance, cp_affine of_image);

/* The pixels that the instance can cover. */
cp_rect cp_instance_reach(const cp_sample *sample, const cp_instance *instance);

/* Its pixels within `window`, in the workspace, until the next call. */
cp_bitmap cp_instance_draw(cp_sample *sample, const cp_instance *instance, cp_rect window);

/* The pixels with which the instance covers others, taking `layer` as its layer. The bitmap lasts until the
 * next call. */
cp_rect cp_instance_cover_reach(const cp_instance *instance, const cp_layer *layer);
cp_bitmap cp_instance_draw_cover(cp_sample *sample, const cp_instance *instance, const cp_layer *layer,
                                 cp_rect window);

/* The same, into either of the workspace's two buffers. */
cp_bitmap cp_instance_draw_cover_in(cp_sample *sample, const cp_instance *instance, const cp_layer *layer,
                                    cp_rect window, uint64_t *words);

void cp_instance_measure(cp_sample *sample, cp_instance *instance);

#endif
