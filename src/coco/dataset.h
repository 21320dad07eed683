/* The flat, read-only index of a dataset. Arrays keep the file's order, unusable records included. Fields
 * that name text are offsets into `text`. */
#ifndef CP_COCO_DATASET_H
#define CP_COCO_DATASET_H

#include <stdatomic.h>

#include "base/files.h"
#include "base/name_table.h"
#include "base/spool.h"
#include "base/threads.h"
#include "coco/file_name.h"
#include "coco/keypoints.h"
#include "coco/problems.h"
#include "coco/shape.h"
#include "image/pixel_choice.h"

/* Where a record lies in the annotation file, for copying its other fields. */
typedef struct {
    uint64_t offset;
    uint32_t length;
} cp_file_span;

typedef struct cp_slide_index cp_slide_index;

typedef struct {
    cp_image_info info; /* only the size, if the images were not looked at */
    size_t id, name, path;
    size_t source_id;            /* of the image that this one was cut from; otherwise its own */
    cp_slide_index *slide_index; /* NULL unless it is a slide with annotations */
    cp_file_span record;
    uint32_t first, count;           /* its annotations, within `grouped` */
    int stated_width, stated_height; /* 0 unless it is used although it has another size */
    bool usable, id_quoted;
    bool orientation_forgotten; /* its labels are on the stored pixels, which EXIF would turn */
} cp_image;

typedef struct {
    float box[4];      /* within the image */
    int32_t extent[4]; /* the pixels that its mask can touch */
    uint64_t record_offset;
    size_t id; /* the shape's code follows the id's NUL */
    uint32_t record_length;
    uint32_t image;
    uint32_t label;
    uint8_t shape_kind;
    bool usable : 1, crowd : 1, id_quoted : 1;
    bool repaired : 1;       /* its box or mask is not the file's, so neither is its area */
    bool flagged_ignore : 1; /* it is a crowd because of "ignore": 1 */
    bool cut : 1;            /* `build` cut it at a tile's edge, which may leave any shape */
    bool empty_mask : 1;     /* its polygon covers no pixel */
} cp_annotation;

typedef struct {
    size_t id, name;
    size_t written_name; /* with the spaces that the file has around it */
    cp_file_span record;
    size_t flips; /* in `text`, as cp_add_flip_indices gives them */
    uint16_t flip_count;
    bool id_quoted;
    bool used; /* by any annotation */
} cp_category;

/* The choices of cp_dataset_options, where files can be read in more than one way. */
typedef struct {
    bool crowds_as_instances;
    uint8_t bit_depth;
    cp_wrong_size wrong_size;
    const char *channels, *intensity; /* only in a request; a dataset has them as `pixels` */
} cp_reading;
#define CP_READING_OF(options)                                           \
    ((cp_reading){.crowds_as_instances = (options)->crowds_as_instances, \
                  .bit_depth = (options)->bit_depth,                     \
                  .wrong_size = (options)->wrong_size,                   \
                  .channels = (options)->channels,                       \
                  .intensity = (options)->intensity})

/* Where an annotation stands in a label file. */
typedef struct {
    uint32_t file, number;
} cp_label_place;

/* What a dataset keeps of a format other than COCO. */
typedef struct {
    cp_spool records;          /* in place of an annotation file, if the request keeps them */
    cp_name_table label_files; /* their paths */
    cp_label_place *places;    /* for each annotation */
    const char *unit;          /* what a place's number counts, such as "line" */

    /* A temporary folder for images that label files embed. A forked child must leave it to its parent. */
    cp_path extracted;
    pid_t extracting_process;
    bool has_extracted_images;
} cp_imported;

struct cp_dataset {
    cp_reading reading;
    cp_pixel_choice pixels;
    bool pixels_baked; /* into its images, by `build` */
    cp_path path, image_folder;
    bool is_folder; /* of images without labels, or one such image */
    bool is_imported;
    bool has_val_split; /* beside the split that was read */
    bool has_info, classes_listed;
    cp_imported imported;
    cp_buffer text;

    cp_image *images;
    cp_annotation *annotations;
    cp_category *categories; /* by label */
    size_t image_count, annotation_count, category_count;
    cp_category *file_categories; /* all that the file has, where a list of classes has chosen; or NULL */
    size_t file_category_count;

    cp_keypoint_table keypoints;

    uint32_t *usable; /* images */
    size_t usable_count;
    uint32_t *grouped; /* usable annotations, image by image */
    size_t instance_count, crowd_count;

    size_t seg_maps; /* their folder, or 0 */
    int seg_classes;

    cp_buffer other_members; /* the top-level members besides the three lists, as JSON */
    cp_problems problems, notes;

    /* For each image, as in cp_decode_request. The one part that changes, and only the work depends on it. */
    atomic_bool *verified;
};

typedef enum {
    CP_IMAGES_UNSEEN,  /* trust the stated sizes; such a dataset cannot feed a loader */
    CP_IMAGES_PROBED,  /* read each header */
    CP_IMAGES_DECODED, /* decode each image whole */
} cp_image_checking;

/* Which dataset a path stands for, where it could be several. */
typedef struct {
    const char *format, *split; /* as in cp_dataset_options */
    const char *default_split;  /* for a source that has splits; default: "train" */
    bool format_is_hint;        /* `format` only decides where a source has several */
    bool images_suffice;        /* a folder stands for its images, whatever labels lie among them */
    bool is_part;               /* of a list of datasets */
} cp_source_choice;

typedef struct {
    const char *images;
    int threads;
    cp_image_checking checking;
    const cp_progress *progress;

    /* As in cp_dataset_options. */
    const char *const *classes;
    const char *class_file, *seg_maps;
    int seg_classes;
    cp_reading reading;
    cp_source_choice source;
    bool keep_records; /* for cp_record_source, if the dataset is imported */

    /* If set, the dataset is this one image, whose pixels are in memory, and the path only names it. */
    const cp_image_info *in_memory;

    cp_warn_fn note;             /* for cp_dataset_load_and_warn; may be NULL */
    const char *fallback_images; /* optional: the folder to try if no image is usable without it */

    /* If set, its `record` also gets each record of the annotation file, as the file states it. */
    const struct cp_scan *observer;
} cp_dataset_request;

static inline const char *cp_dataset_text(const cp_dataset *dataset, size_t offset)
{
    return dataset->text.data + offset;
}

static inline const cp_annotation *cp_image_annotation(const cp_dataset *dataset, const cp_image *image,
                                                       uint32_t i)
{
    return &dataset->annotations[dataset->grouped[image->first + i]];
}

/* Returns their count. */
static inline size_t cp_annotation_keypoints(const cp_dataset *dataset, const cp_annotation *annotation,
                                             cp_keypoint **points)
{
    return cp_keypoints_of(&dataset->keypoints, (size_t)(annotation - dataset->annotations), points);
}

static inline cp_box cp_annotation_box(const cp_annotation *annotation)
{
    return (cp_box){annotation->box[0], annotation->box[1], annotation->box[2], annotation->box[3]};
}

static inline cp_rect cp_annotation_extent(const cp_annotation *annotation)
{
    return (cp_rect){annotation->extent[0], annotation->extent[1], annotation->extent[2],
                     annotation->extent[3]};
}

/* A box may be refitted to its mask, so either can be drawn. */
static inline cp_rect cp_annotation_reach(const cp_annotation *annotation)
{
    return cp_rect_union(cp_annotation_extent(annotation), cp_box_cover(cp_annotation_box(annotation)));
}

static inline cp_rect cp_image_canvas(const cp_image *image)
{
    return (cp_rect){0, 0, image->info.width, image->info.height};
}

/* From the coordinates of the annotation file to those of the image. */
cp_map cp_image_label_map(const cp_dataset *dataset, const cp_image *image);

/* False for an RLE of neither the image's size nor its stated one. */
bool cp_image_takes_shape(const cp_image *image, cp_shape shape);

/* The label that a class name stands for, or CP_NO_NAME. Where categories share the name, Roboflow's unused
 * placeholder never wins over the real class. */
uint32_t cp_dataset_find_class(const cp_dataset *dataset, const char *name);

/* Numbers of any length in their order, then other ids alphabetically. */
int cp_compare_ids(const char *a, const char *b);

/* 0 for a size that cannot be real. */
static inline int cp_stated_side(double side)
{
    return side >= 1 && side <= CP_MAX_SLIDE_SIDE ? cp_floor(side + 0.5) : 0;
}

cp_shape cp_annotation_shape(const cp_dataset *dataset, const cp_annotation *annotation);

#endif
