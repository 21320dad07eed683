/* libcocoprep: a threaded COCO loader that works in planned memory.
 *
 * Open a dataset, read a pipeline, open a loader on both, and take batches from it.
 *
 * - A function that can fail returns a cp_status and fills its cp_error, which may be NULL. After a
 *   failure there is nothing to free. The library never prints or exits.
 * - Option structs begin with their own size and only ever grow at the end. Start each from its
 *   initialiser; zero is the default of every other field.
 * - Structs that the library hands out by pointer may also grow at the end: do not allocate them.
 * - Coordinates are continuous, with pixel centres at +0.5. Boxes are x1, y1, x2, y2.
 */
#ifndef COCOPREP_H
#define COCOPREP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CP_VERSION "0.2.0"

#if defined(__GNUC__)
#define CP_API __attribute__((visibility("default")))
#else
#define CP_API
#endif

#ifdef __cplusplus
extern "C" {
#define CP_OPTIONS_INIT(type)                 \
    ([] {                                     \
        type options = {};                    \
        options.struct_size = sizeof options; \
        return options;                       \
    }())
#else
#define CP_OPTIONS_INIT(type)       \
    {                               \
        .struct_size = sizeof(type) \
    }
#endif

/* The version of the library in use, which may be newer than CP_VERSION. */
CP_API const char *cp_version(void);

/* ---- Errors ---- */

typedef enum cp_status {
    CP_OK = 0,
    CP_ERROR_ARGUMENT = 1, /* a wrong call, option or pipeline */
    CP_ERROR_IO = 2,       /* a file cannot be read or written */
    CP_ERROR_DATA = 3,     /* a file's content is unusable */
    CP_ERROR_MEMORY = 4,   /* an allocation failed, or the plan does not fit the budget */
    CP_STOPPED = 5         /* the work was asked to stop */
} cp_status;

typedef struct cp_error {
    cp_status status;
    char message[1020]; /* names the file, the record and the remedy */
} cp_error;

/* Receives a warning, on the thread that called the library. */
typedef void (*cp_warn_fn)(void *user, const char *message);

/* ---- Datasets: read-only once open, so any number of threads and loaders may share one ---- */

typedef struct cp_dataset cp_dataset;

/* What becomes of an image that has not the size that its record states. */
typedef enum cp_wrong_size {
    CP_WRONG_SIZE_SKIP = 0,
    CP_WRONG_SIZE_SCALE = 1, /* it was resized after labelling, so its labels are scaled */
    CP_WRONG_SIZE_KEEP = 2   /* only the record is wrong, so its labels stay where they are */
} cp_wrong_size;

typedef struct cp_dataset_options {
    size_t struct_size;
    int threads;        /* for reading image headers; default: all cores */
    const char *images; /* the folder that file names are relative to; default: found beside the file */

    /* Category names in the order of their labels: a list ended by NULL, or a text file of one a line. The
     * annotations of other categories are left out, and counted in one problem. */
    const char *const *classes;
    const char *class_file;

    /* For a pipeline that loads semantic maps (with_seg). */
    int seg_classes;      /* values lie below this, or are 255; default: one more than the classes */
    const char *seg_maps; /* a folder of PNGs named as the images; default: derived from the instances */

    bool crowds_as_instances; /* pass over `iscrowd`, which CVAT sets on every mask */
    uint8_t bit_depth;        /* the bits that 16-bit images use, 8 to 16; default: found for each image */
    cp_wrong_size wrong_size;

    /* "coco", "labels", "yolo", "dota", "voc", "labelme", "geojson", or "images" for a folder whose labels
     * are not wanted. Default: told from the files, and an error if they could be two. */
    const char *format;
    const char *split; /* "train" (default), "val" or "test", of a source that has splits */

    /* How pixels become three 8-bit channels. `channels` names one to three of a file's own, as "2,0" does.
     * `intensity` is "bits:N", "range:LOW,HIGH" or "percentile:LOW,HIGH". Default for both: "auto". */
    const char *channels, *intensity;
} cp_dataset_options;
#define CP_DATASET_OPTIONS_INIT CP_OPTIONS_INIT(cp_dataset_options)

/* `path` is a COCO file, a data.yaml, a folder of labelled images in one of those formats, or a folder of
 * images. Bad records are skipped or repaired, and listed as problems. `options` may be NULL. */
CP_API cp_status cp_dataset_open(const char *path, const cp_dataset_options *options, cp_dataset **dataset,
                                 cp_error *error);
CP_API void cp_dataset_close(cp_dataset *dataset);

/* The number of usable images. */
CP_API size_t cp_dataset_image_count(const cp_dataset *dataset);

/* Labels count from 0 in ascending category id, or follow the list of classes. */
CP_API size_t cp_dataset_class_count(const cp_dataset *dataset);

/* Lookups by a batch's `labels`, `image_index` and `annotation_index`. Ids are text, because files hold
 * strings as well as 64-bit numbers. The dataset owns the result, which is NULL for an unknown index. */
CP_API const char *cp_dataset_class_name(const cp_dataset *dataset, size_t label);
CP_API const char *cp_dataset_class_id(const cp_dataset *dataset, size_t label);
CP_API const char *cp_dataset_image_id(const cp_dataset *dataset, size_t image_index);
CP_API const char *cp_dataset_image_path(const cp_dataset *dataset, size_t image_index);
CP_API const char *cp_dataset_annotation_id(const cp_dataset *dataset, size_t annotation_index);

/* A number that grows with the place of a label's category in the file, by which MMDetection orders classes.
 */
CP_API size_t cp_dataset_class_position(const cp_dataset *dataset, size_t label);

/* Upright. False for an unknown index. */
CP_API bool cp_dataset_image_size(const cp_dataset *dataset, size_t image_index, int *width, int *height);

/* The message of each record that was skipped or repaired; NULL after the last. */
CP_API const char *cp_dataset_problem(const cp_dataset *dataset, size_t index);

/* The same for what is worth knowing but no fault, such as a placeholder category. */
CP_API const char *cp_dataset_note(const cp_dataset *dataset, size_t index);

/* ---- Pipelines ---- */

typedef struct cp_pipeline cp_pipeline;
typedef struct cp_transform cp_transform;

typedef struct cp_pipeline_options {
    size_t struct_size;
    const char *key;                       /* the config's member that holds the list; default: "pipeline" */
    const cp_transform *const *transforms; /* your own, ended by NULL; they must outlive the pipeline */
} cp_pipeline_options;
#define CP_PIPELINE_OPTIONS_INIT CP_OPTIONS_INIT(cp_pipeline_options)

/* Both take a config object or a bare MMDetection transform list. `options` may be NULL. */
CP_API cp_status cp_pipeline_read(const char *path, const cp_pipeline_options *options,
                                  cp_pipeline **pipeline, cp_error *error);
CP_API cp_status cp_pipeline_parse(const char *json, const cp_pipeline_options *options,
                                   cp_pipeline **pipeline, cp_error *error);
CP_API void cp_pipeline_free(cp_pipeline *pipeline);

/* ---- The loader ---- */

typedef struct cp_loader cp_loader;

typedef enum cp_layout { CP_NCHW = 0, CP_NHWC = 1 } cp_layout;
typedef enum cp_channel_order { CP_RGB = 0, CP_BGR = 1 } cp_channel_order;
typedef enum cp_pixel_type { CP_UINT8 = 0, CP_FLOAT32 = 1 } cp_pixel_type;
typedef enum cp_mask_format { CP_MASKS_PACKED = 0, CP_MASKS_DENSE = 1 } cp_mask_format;

/* An image's share of an epoch: the same for each, or in proportion to its pixels or its instances. */
typedef enum cp_sample_by {
    CP_SAMPLE_BY_IMAGE = 0,
    CP_SAMPLE_BY_AREA = 1,
    CP_SAMPLE_BY_OBJECTS = 2
} cp_sample_by;

typedef struct cp_loader_options {
    size_t struct_size;
    int batch_size;  /* for this rank; default: 2 */
    int threads;     /* default: all cores */
    int prefetch;    /* batch buffers, those you hold included; default: enough to keep the threads busy */
    int mask_stride; /* default: 1 */
    int rank;        /* this loader makes samples rank, rank + world_size, ... of each epoch */
    int world_size;  /* default: 1 */
    uint64_t seed;
    size_t memory_budget; /* bytes for the whole process; default: what the machine has free */
    size_t cache_limit;   /* the most memory for decoded images; default: as the budget allows */
    cp_mask_format mask_format;
    cp_layout layout;
    cp_channel_order channel_order;
    bool no_shuffle;
    bool no_cache;       /* keep no decoded images in memory */
    bool exact;          /* never decode a JPEG at 1/2 or 1/4 scale */
    bool drop_last;      /* leave out an epoch's last batch if it is short */
    bool skip_normalize; /* deliver uint8 even if the pipeline has Normalize, to apply it yourself */
    bool strict;         /* fail on an image that cannot be decoded, instead of replacing it */
    cp_warn_fn warn;
    void *warn_user;
    bool rotated_boxes; /* fill that field of each batch */

    /* What an epoch holds, as in MMDetection. */
    bool filter_empty_gt;       /* leave out images without annotations */
    bool group_by_aspect_ratio; /* batches are all landscape or all portrait, but for one of leftovers */
    int min_size;               /* leave out images with a shorter side */
    double oversample_thr; /* repeat the images of classes that are in a smaller share of them than this */

    /* Deal the samples of each step so that ranks get similar numbers of instances, by those of their images.
     * Grouping and several views leave it off. */
    bool balance_ranks;
    char spare[3];
    int repeat; /* how often an epoch takes its list of images; default: 1 */
    cp_sample_by sample_by;
    char spare2[4];

    /* A folder that keeps decoded images on disk, for all ranks and later runs. It never changes a batch. */
    const char *cache_dir;
    size_t cache_dir_limit; /* the most bytes there; default: half of the room on its disk */

    /* With `rotated_boxes`: an instance that is cut keeps the axis of its whole rectangle, and takes the
     * extents of what shows. Otherwise it gets the least rectangle around what shows, at whatever angle. */
    bool keep_angles;
    char spare3[7];
} cp_loader_options;
#define CP_LOADER_OPTIONS_INIT CP_OPTIONS_INIT(cp_loader_options)

/* What the loader will use, known before the first batch. */
typedef struct cp_memory_plan {
    size_t planned_bytes; /* the whole process: the sum of the next four */
    size_t process_bytes; /* in use at opening, the dataset included, plus an allowance */
    size_t batch_bytes;   /* all batch buffers, and the epoch's list */
    size_t worker_bytes;  /* all threads */
    size_t cache_bytes;
    int threads, prefetch;     /* as the budget allows */
    int max_height, max_width; /* of any batch */
    size_t max_instances;      /* of any sample */
} cp_memory_plan;

/* What became of the instances that samples started with, and of the samples themselves. */
typedef struct cp_counts {
    uint64_t samples;
    uint64_t instances;  /* delivered */
    uint64_t unseen;     /* nothing of them was visible */
    uint64_t ignored;    /* dropped into the ignore map */
    uint64_t box_only;   /* delivered, but stripped of their mask */
    uint64_t erased;     /* dropped and painted out */
    uint64_t background; /* dropped and left in the picture */
    uint64_t redrawn;    /* attempts that a transform rejected */
    uint64_t replaced;   /* samples replaced because their image could not be decoded */
} cp_counts;

/* B samples with N instances in all. Samples lie at the top left and are padded with zeros. */
typedef struct cp_batch {
    uint64_t epoch; /* from 0 */
    bool last_in_epoch;
    int size;                    /* B */
    int height, width;           /* H, W */
    int mask_height, mask_width; /* h, w: the lengths of [s/2::s] at mask stride s */
    int instance_count;          /* N */

    cp_pixel_type pixel_type;   /* float32 if the pipeline normalises */
    const void *images;         /* [B,3,H,W] or [B,H,W,3] */
    const int32_t *sizes;       /* [B,2] height and width before padding */
    const float *to_source;     /* [B,2,3] from a sample's coordinates to its image's */
    const int32_t *image_index; /* [B] positions in the file's `images` */
    const uint8_t *ignore;      /* [B,h,w] 1 where the picture is neither object nor background */
    const int32_t *offsets;     /* [B+1] sample i owns instances offsets[i] to offsets[i+1] */

    const float *boxes;              /* [N,4] */
    const int32_t *labels;           /* [N] */
    const int32_t *annotation_index; /* [N] positions in the file's `annotations` */
    const uint8_t *has_mask;         /* [N] */
    const float *centers;            /* [N,2] of the full-size mask's mass, or else of the box */
    const float *areas;              /* [N] of the full-size mask; 0 without one */

    /* Dense masks are uint8 [N,h,w]. Packed mask i starts at masks + mask_offsets[i] and covers only its
     * rectangle, in rows of (width + 7) / 8 bytes, lowest bit first. */
    cp_mask_format mask_format;
    const uint8_t *masks;
    const int32_t *mask_rects;    /* [N,4] x, y, width, height in mask pixels, for either format */
    const uint64_t *mask_offsets; /* [N+1] */

    /* NULL unless the pipeline loads them. Padding is 255. A sample's own map has its size times SegRescale's
     * factor, rounded. */
    const uint8_t *semantic; /* [B,semantic_height,semantic_width] */
    int semantic_height, semantic_width;

    /* [N,5] cx, cy, w, h and the clockwise angle of w, with w >= h and -pi/2 <= angle < pi/2 (MMRotate's
     * le90). NULL unless the options ask for them. */
    const float *rotated_boxes;

    /* [N,K,3] x, y and COCO's visibility; NULL unless the dataset has keypoints. Those that the sample does
     * not show, or that an instance lacks, are zeros. In a mirrored instance, left and right have changed
     * places. */
    const float *keypoints;
    int keypoint_count; /* K */
} cp_batch;

/* Plans the memory, or refuses with what would be needed. The dataset and the pipeline must outlive the
 * loader. A NULL pipeline loads images as they are; `options` may be NULL. Buffers are filled, and threads
 * started, by the first cp_loader_next. Use a loader from one thread at a time, except as noted. */
CP_API cp_status cp_loader_open(const cp_dataset *dataset, const cp_pipeline *pipeline,
                                const cp_loader_options *options, cp_loader **loader, cp_error *error);

/* Stops the threads and frees everything, held batches too. */
CP_API void cp_loader_close(cp_loader *loader);

/* Waits for the next batch. Epochs follow one another without end. The batch stays unchanged until you
 * release it; asking for another while you hold every buffer is an error. */
CP_API cp_status cp_loader_next(cp_loader *loader, const cp_batch **batch, cp_error *error);

/* Waits at most so long. True if cp_loader_next would now return at once. */
CP_API bool cp_loader_wait(cp_loader *loader, int milliseconds);

/* Any thread may release a batch. */
CP_API void cp_loader_release(cp_loader *loader, const cp_batch *batch);

/* Instead of releasing a batch: makes its memory yours, outside the plan, and gives the loader a new buffer.
 * Its arrays then last until cp_detached_free, even past cp_loader_close; the cp_batch itself does not. After
 * a failure you still hold it. */
typedef struct cp_detached cp_detached;
CP_API cp_status cp_loader_detach(cp_loader *loader, const cp_batch *batch, cp_detached **detached,
                                  cp_error *error);
CP_API void cp_detached_free(cp_detached *detached);

/* Makes cp_loader_next return CP_STOPPED, now and from now on. Any thread may call it. */
CP_API void cp_loader_stop(cp_loader *loader);

CP_API size_t cp_loader_batches_per_epoch(const cp_loader *loader);
CP_API const cp_memory_plan *cp_loader_plan(const cp_loader *loader);

/* Totals over the batches delivered so far. */
CP_API const cp_counts *cp_loader_counts(const cp_loader *loader);

/* Goes to a batch of an epoch, without making the ones before it. Larger batch numbers run on into
 * later epochs. */
CP_API void cp_loader_seek(cp_loader *loader, uint64_t epoch, uint64_t batch);

/* The position after the last batch delivered, with the seed and counts, as versioned JSON text. It is the
 * same for every rank but for the counts, and is valid until the next call on the loader. */
CP_API const char *cp_loader_state(cp_loader *loader);

/* Continues from a state, with its seed and order. The images, classes and sampling must be the same.
 * Threads, cache, batch size and world size may differ, unless the order depends on them: with grouping on
 * both sizes, and with several views on the world size. */
CP_API cp_status cp_loader_restore(cp_loader *loader, const char *state, cp_error *error);

/* Writes mask `instance` of a batch, in either format, as uint8 [mask_height, mask_width]. */
CP_API void cp_batch_expand_mask(const cp_batch *batch, int instance, uint8_t *dense);

/* ---- What an evaluation finds besides COCOeval's means; cocodet.h reports it ---- */

typedef enum cp_threshold_source {
    CP_THRESHOLD_OF_BEST_F1 = 0, /* on the images that were scored */
    CP_THRESHOLD_GIVEN = 1,
    CP_THRESHOLD_OF_WEIGHTS = 2
} cp_threshold_source;

/* Of the objects: the detections that reach the threshold, without their duplicates. An object is a hit if
 * its IoU with a true one of its class is 0.5 or more. */
typedef struct cp_counting {
    double threshold;
    double precision, recall, f1;
    double count_error; /* the mean over images of |found - true| / true; -1 if there is nothing to find */
    double pq;          /* panoptic quality */
    double sa50, msa; /* the mean over images of TP / (TP + FP + FN), at an IoU of 0.5 and over 0.5 to 0.95 */
    cp_threshold_source threshold_source;
} cp_counting;

typedef struct cp_class_scores {
    const char *name;
    double bbox[12], segm[12];     /* COCOeval's figures; -1 where there is nothing to find */
    size_t instances, found, hits; /* true objects, found ones, and the hits among those */
} cp_class_scores;

/* A cell of the confusion matrix. Its classes are indices into `classes`, or CP_BACKGROUND. */
#define CP_BACKGROUND (-1)
typedef struct cp_confusion {
    int true_class, found_class;
    size_t count;
} cp_confusion;

/* DOTA's 11-point AP of rotated boxes, at an IoU of 0.5 and over 0.5 to 0.95; -1 if there is nothing to find.
 */
typedef struct cp_rotated_scores {
    double ap50, ap;
} cp_rotated_scores;

typedef struct cp_score_details {
    cp_counting counting;
    const cp_class_scores *classes; /* the categories of the labels, in their order */
    size_t class_count;
    const cp_confusion *confusions; /* the cells that are not 0, row by row, with the background last */
    size_t confusion_count;

    /* The mean over the classes, and a list with one for each. Both are NULL unless rotated boxes were
     * scored. */
    const cp_rotated_scores *rotated, *rotated_classes;
} cp_score_details;

/* ---- Transforms of your own ----
 *
 * A transform edits the plan of a sample; pixels are made once, afterwards. It runs on many threads at
 * once, and must take all its randomness from cp_sample_random. */

typedef struct cp_sample cp_sample;

/* One numeric argument. Configs are checked against it. */
typedef struct cp_number_arg {
    const char *name;
    double default_value, min, max;
} cp_number_arg;

struct cp_transform {
    size_t struct_size;
    const char *name;
    const cp_number_arg *args; /* at most 12, ended by a NULL name; may be NULL */
    /* `args` holds the values in the order declared. Returning false has the sample drawn again. */
    bool (*apply)(cp_sample *sample, const double *args, void *user);
    void *user;
    /* The worst case, for the memory plan: the most that cp_sample_resize enlarges either axis (default:
     * 1), and the most pixels that cp_sample_pad then adds to either. Exceeding it is an error. */
    int max_padding;
    double max_scale;
};

typedef enum cp_fate {
    CP_FATE_IGNORE = 0,    /* joins the ignore map */
    CP_FATE_BOX = 1,       /* keeps its box and label, loses its mask */
    CP_FATE_ERASE = 2,     /* is painted out */
    CP_FATE_BACKGROUND = 3 /* is simply unlabelled */
} cp_fate;

/* Recolours `count` pixels in place. `values` are those given to cp_sample_recolor. */
typedef void (*cp_recolor_fn)(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* Uniform in [0, 1), and the same on every run. */
CP_API double cp_sample_random(cp_sample *sample);
CP_API int cp_sample_width(const cp_sample *sample);
CP_API int cp_sample_height(const cp_sample *sample);

/* Labelled instances are numbered from 0. The numbers hold until the transform crops or returns. */
CP_API int cp_sample_instance_count(const cp_sample *sample);
CP_API int cp_sample_label(const cp_sample *sample, int instance);
CP_API void cp_sample_box(const cp_sample *sample, int instance, float box[4]);
CP_API void cp_sample_drop(cp_sample *sample, int instance, cp_fate fate);

CP_API void cp_sample_resize(cp_sample *sample, int width, int height);
CP_API void cp_sample_crop(cp_sample *sample, int x, int y, int width, int height);
CP_API void cp_sample_flip(cp_sample *sample, bool horizontal, bool vertical);
CP_API void cp_sample_pad(cp_sample *sample, int left, int top, int right, int bottom, const uint8_t rgb[3]);

/* Applies `fn` to all that the sample shows so far. Up to 8 values are copied for it. */
CP_API void cp_sample_recolor(cp_sample *sample, cp_recolor_fn fn, const double *values, int value_count);

#ifdef __cplusplus
}
#endif

#endif
