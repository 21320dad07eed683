/* libcocodet: trains and runs detectors in memory that does not depend on the number of instances.
 *
 * The conventions are those of cocoprep.h: statuses and errors, option structs that start from their _INIT
 * macro, and zero as the default of every field. Strings in options must outlive the work. */
#ifndef COCODET_H
#define COCODET_H

#include "cocoprep.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What the library reports as it works ---- */

typedef struct cd_step {
    int64_t step, steps;                   /* from 1, and of the whole run; a timed run revises the second */
    int64_t epoch;                         /* from 1 */
    double loss_cls, loss_bbox, loss_mask; /* those of `losses` that have these names, or 0 */
    double grad_norm;                      /* before clipping */
    double learning_rate, seconds;
    int positives;
    int unmatched; /* instances that got no positive */

    double loss; /* the sum of the next */
    const double *losses;
    const char *const *loss_names; /* MMDetection's */
    size_t loss_count;
} cd_step;

/* COCOeval's twelve figures; -1 where there is nothing to find. */
typedef struct cd_scores {
    double bbox[12], segm[12];
    int max_detections;

    const cp_score_details *details; /* counting, the classes, confusions and rotated AP */
    size_t images, all_images;       /* a timed run's earlier validations may score only some of all */
} cd_scores;

typedef struct cd_detection {
    const char *image_id, *image_path;
    int width, height; /* of the image, in whose coordinates the rest is */
    float box[4];      /* x1, y1, x2, y2 */
    float score;
    int label;
    const char *class_name;
    const uint32_t *runs; /* the mask as COCO's RLE: lengths down the columns, zeros first */
    size_t run_count;     /* 0, with no runs, if the model has no masks */
    const float *rbox;    /* cx, cy, w, h and the le90 angle; NULL unless boxes are rotated */
} cd_detection;

/* The objects that a whole prediction found. */
typedef struct cd_totals {
    size_t images;
    size_t capped_images; /* whose objects the cap on detections cut short */
    double threshold;     /* the least score of an object */
    size_t class_count;
    const char *const *class_names;
    const size_t *objects; /* of each class */
} cd_totals;

/* How the last weights predict on a few training images. */
typedef struct cd_self_check {
    const char *outcome;   /* "passed", "failed", "undertrained" or "skipped" */
    double box_ap;         /* -1 if it was skipped */
    double implied_box_ap; /* a rough estimate from the last losses */
} cd_self_check;

typedef struct cd_device_info {
    const char *device; /* as the options take it: "cpu" or "cuda:N" */
    const char *name;   /* "8 cores" or "NVIDIA T4" */
    size_t free_bytes;  /* 0 unless it `knows_free` */
    bool knows_free;
    bool usable; /* false for a GPU that is too old */

    /* Zeros for the CPU. */
    bool is_gpu, has_bfloat16;
    int major, minor; /* the compute capability */
    size_t total_bytes;
} cd_device_info;

/* One result of a device against that of the CPU's portable kernels. */
typedef struct cd_comparison {
    const char *group, *name, *precision;
    double deviation, tolerance; /* relative */
    const char *failure;         /* NULL unless the device itself failed */
    bool passed;
} cd_comparison;

/* The time of one pass of a layer, or of all the layers of one operation. */
typedef struct cd_timing {
    const char *operation; /* "conv", "batch_norm", "conv+batch_norm", "optimizer", ... */
    const char *pass;      /* "forward", "recompute", "backward" or "accumulate"; "" outside the network */
    double seconds;        /* over all the calls */
    size_t calls;

    /* For a layer, at the largest shape that it ran at; otherwise NULL. */
    const char *layer; /* as in the weights; one without any is "after" the last that has some */
    const char *shape; /* "2x96x80x80 -> 2x192x40x40", as NCHW */

    /* For a convolution; otherwise NULL and 0. */
    const char *algorithm, *math;
    size_t workspace_bytes;
} cd_timing;

/* Where a device spent its time. The first batch warms it up, so counts only if it was the only one. */
typedef struct cd_profile {
    const char *work;     /* "training" or "prediction" */
    size_t batches;       /* that the times cover; micro-batches and tiles count as one each */
    double seconds;       /* the sum over the operations */
    double first_seconds; /* the same for the first batch */

    /* Both slowest first. */
    const cd_timing *const *operations, *const *layers;
    size_t operation_count, layer_count;
} cd_profile;

/* More kinds may come: pass over those that you do not know. */
typedef enum cd_event_kind {
    CD_EVENT_NOTE = 0,       /* message */
    CD_EVENT_WARNING = 1,    /* message */
    CD_EVENT_PROGRESS = 2,   /* message, done, total */
    CD_EVENT_STEP = 3,       /* step */
    CD_EVENT_SCORES = 4,     /* scores, after a validation or an evaluation */
    CD_EVENT_DETECTION = 5,  /* detection; an image's come together, best first */
    CD_EVENT_SELF_CHECK = 6, /* self_check, at the end of a run */
    CD_EVENT_DEVICE = 7,     /* device, from cd_list_devices and cd_test_device */
    CD_EVENT_COMPARISON = 8, /* comparison, from cd_test_device */
    CD_EVENT_TOTALS = 9,     /* totals, at the end of cd_predict */
    CD_EVENT_PROFILE = 10    /* profile, once for each kind of work, when all is done or a detector closes */
} cd_event_kind;

/* Valid during the call alone. */
typedef struct cd_event {
    cd_event_kind kind;
    const char *message;
    size_t done, total;
    const cd_step *step;
    const cd_scores *scores;
    const cd_detection *detection;
    const cd_self_check *self_check;
    const cd_device_info *device;
    const cd_comparison *comparison;
    const cd_totals *totals;
    const cd_profile *profile;
} cd_event;

/* Runs on the calling thread. Returning false stops the work soon after, with CP_STOPPED. */
typedef bool (*cd_event_fn)(void *user, const cd_event *event);

/* ---- Training ---- */

typedef struct cd_trainer cd_trainer;

/* What a run writes into its work_dir for you. The best weights need a validation set. */
#define CD_LAST_FILE "last.safetensors"
#define CD_BEST_FILE "best.safetensors"
#define CD_REPORT_FILE "report.html"

/* The names that `model` takes; NULL past the last. */
CP_API const char *cd_model_name(size_t index);
CP_API const char *cd_default_model_name(void);

/* What is set here overrides the config. */
typedef struct cd_train_options {
    size_t struct_size;
    const char *annotations, *images;         /* `images` is optional, as in cp_dataset_open */
    const char *val_annotations, *val_images; /* optional */
    const char *model;                        /* default: that of the weights loaded, or the default model */
    const char *config;                       /* a file; default: a recipe from the data */
    const char *work_dir;                     /* needed to run; a plan needs neither it nor the device */
    const char *load_from;                    /* weights to start from: a whole model, or a part */
    const char *device;                       /* "auto" (default), "cpu" or "cuda:N" */
    double learning_rate;                     /* negative stands for zero */
    int64_t steps;                            /* takes the place of epochs */
    int epochs, batch_size;
    int threads;   /* default: OMP_NUM_THREADS, or all cores */
    int max_masks; /* the most positives in a batch's mask loss; default: all */
    uint64_t seed;
    size_t memory_budget; /* for the whole process; default: what the machine has free */
    bool resume;          /* go on from the last checkpoint, if any; it fills in what is left out */
    bool no_shuffle, no_cache, exact, strict; /* as in cp_loader_options */
    cd_event_fn on_event;
    void *user;

    /* For a GPU. */
    bool amp;              /* bfloat16 where the device has it, or else float16 on a GPU */
    bool no_graph;         /* launch each kernel on its own, rather than replaying a CUDA graph */
    const char *precision; /* "float32" (never TF32), "bfloat16" or "float16"; takes the place of `amp` */
    size_t device_memory;  /* the most to take on the GPU; default: what it has free */

    /* As in cp_loader_options. A negative number switches off what the config asks for. */
    bool filter_empty_gt, group_by_aspect_ratio;
    int min_size;
    double oversample_thr;

    /* As in cp_dataset_options, for training and validation alike. */
    bool crowds_as_instances;
    uint8_t bit_depth;
    cp_wrong_size wrong_size;

    bool largest_batch; /* in place of batch_size: the most that fit without micro-batches */
    bool distributed;   /* under mpirun or srun, the processes make one run; rank 0 writes and reports */
    char spare[6];

    /* Fits the steps to this time, from opening to the last checkpoint. Steps or epochs are then the most. */
    double minutes;

    const char *class_file; /* the categories to train on, one name a line; it replaces the config's */

    /* As in cp_dataset_options. The split is that of `annotations`. Validation reads the "val" split of
     * `val_annotations` if that has splits, and by default that of `annotations`. */
    const char *format, *split;

    /* As in cp_dataset_options; the weights keep them. Default: those of `load_from`. */
    const char *channels, *intensity;

    /* As in cp_loader_options. A negative number asks for CP_SAMPLE_BY_IMAGE, whatever the config says. */
    int sample_by;
    char spare2[4];

    const char *cache_dir; /* these two as in cp_loader_options */
    size_t cache_dir_limit;

    bool profile;          /* time each operation, for CD_EVENT_PROFILE; it implies `no_graph` */
    bool nondeterministic; /* on a GPU, take the fastest algorithms, even if runs then differ in rounding */
    bool pretrained; /* start a ResNet from its ImageNet weights; the first use downloads them with `hf` */
    char spare3[5];
} cd_train_options;
#define CD_TRAIN_OPTIONS_INIT CP_OPTIONS_INIT(cd_train_options)

typedef struct cd_memory_plan {
    size_t planned_bytes; /* the whole process: the sum of the next eight, less those on a GPU */
    size_t process_bytes; /* the program and its datasets */
    size_t loader_bytes;  /* of every stage, and of validation */
    size_t weight_bytes;
    size_t optimizer_bytes;  /* gradients, moments and the EMA */
    size_t activation_bytes; /* the arena */
    size_t workspace_bytes;  /* of convolutions, the assigner and the losses */
    size_t validation_bytes;
    size_t runtime_bytes; /* an allowance for what libraries take for themselves */

    /* On a GPU: the weights, the optimiser, the activations, the workspace and an allowance. Else 0. */
    size_t device_bytes, device_runtime_bytes;
    const char *device, *precision; /* as chosen: "cuda:0" and "bfloat16" */
    const char *rung; /* how it fits: "keep activations", "recompute all, micro-batches of 2", ... */
} cd_memory_plan;

/* One way to fit the memory, and what it would take. */
typedef struct cd_rung_plan {
    const char *name;
    size_t planned_bytes, device_bytes; /* as in cd_memory_plan */
    bool fits, taken;
} cd_rung_plan;

typedef struct cd_rung_table {
    const cd_rung_plan *const *rungs; /* fastest first */
    int rung_count;
    int batch_size;        /* that they are for, on this rank */
    int largest_batch;     /* that fits without micro-batches; 0 if none does */
    bool largest_is_epoch; /* the dataset limits it, rather than the memory */
} cd_rung_table;

/* Reads the data, makes the checks and plans the memory. It writes nothing, and takes little. */
CP_API cp_status cd_trainer_open(const cd_train_options *options, cd_trainer **trainer, cp_error *error);
CP_API const cd_memory_plan *cd_trainer_plan(const cd_trainer *trainer);

/* Plans every rung. The trainer owns the table, which lasts until the next call or until closing. */
CP_API cp_status cd_trainer_rungs(cd_trainer *trainer, const cd_rung_table **table, cp_error *error);

/* Fails as cd_trainer_run would if no rung fits, and says how much the smallest needs. */
CP_API cp_status cd_trainer_check_fit(const cd_trainer *trainer, cp_error *error);

/* 0 unless the run is distributed. */
CP_API int cd_trainer_rank(const cd_trainer *trainer);

/* Trains to the end; call it once. It refuses if no rung fits. If stopped, it saves first. */
CP_API cp_status cd_trainer_run(cd_trainer *trainer, cp_error *error);

/* After the run: how far the GPU's free memory fell. 0 on the CPU, or if that is unknown. */
CP_API size_t cd_trainer_peak_device_bytes(const cd_trainer *trainer);

CP_API void cd_trainer_close(cd_trainer *trainer);

/* Closes without waiting for the other ranks, for one that decides alone not to run. The launcher stops the
 * others when this process ends. */
CP_API void cd_trainer_abort(cd_trainer *trainer);

/* ---- Prediction ---- */

/* The defaults are those that the weights were saved with. */
typedef struct cd_predict_options {
    size_t struct_size;
    const char *weights;
    const char *input, *images; /* a dataset, a folder of images or one image */
    const char *output;         /* optional: a file for COCO results */
    const char *draw;           /* optional: a folder for pictures */
    const char *model;          /* optional: what the weights must be */
    const char *config;         /* optional: its val_pipeline and test */
    const char *device;
    double scale;           /* run images at this factor of their size, instead of the test pipeline */
    double score_threshold; /* negative keeps all */
    int max_detections;
    int threads;
    size_t memory_budget;
    bool soft_nms, exact, strict;
    cd_event_fn on_event;
    void *user;

    bool amp, no_graph; /* these four are as in cd_train_options */
    const char *precision;
    size_t device_memory;

    /* As in cp_dataset_options. */
    bool crowds_as_instances;
    uint8_t bit_depth;
    cp_wrong_size wrong_size;

    /* Larger images are run in tiles. Both are in pixels after scaling, and a negative size means no tiles.
     */
    int tile_size, tile_overlap;

    const char *format, *split;       /* as in cp_dataset_options */
    const char *channels, *intensity; /* the same; default: those of the weights */

    /* Optional outputs. Like `draw`, they hold the objects: the detections that reach the operating
     * threshold, or `score_threshold` if that is set, without their duplicates. */
    const char *table, *counts;                        /* CSV files */
    const char *labels, *geojson, *rois, *yolo, *dota; /* folders, which get a file for each image */
    double pixel_size; /* the side of a pixel, in any unit; default: what a TIFF states, or else 1 */

    bool profile, nondeterministic; /* as in cd_train_options */
    char spare[6];

    /* Gives each mask the least rectangle around it as its `rbox`. Outputs and scores are then those of a
     * model whose boxes are rotated. A model with neither masks nor such boxes is refused. */
    bool rotated_boxes;
    char spare2[7];
} cd_predict_options;
#define CD_PREDICT_OPTIONS_INIT CP_OPTIONS_INIT(cd_predict_options)

CP_API cp_status cd_predict(const cd_predict_options *options, cp_error *error);

/* Predicts, and reports CD_EVENT_SCORES against the labels of `input`. The cap on detections defaults to
 * one that suits those. */
CP_API cp_status cd_evaluate(const cd_predict_options *options, cp_error *error);

/* ---- A model in memory ---- */

typedef struct cd_detector cd_detector;
typedef struct cd_result cd_result;

/* Reads the weights once. It heeds the options that say how to predict, and none that name an input or an
 * output. One thread at a time may use a detector. */
CP_API cp_status cd_detector_open(const cd_predict_options *options, cd_detector **detector, cp_error *error);
CP_API void cd_detector_close(cd_detector *detector);

/* NULL past the last class. */
CP_API const char *cd_detector_class_name(const cd_detector *detector, size_t label);

/* The least score of an object. */
CP_API double cd_detector_threshold(const cd_detector *detector);

typedef enum cd_sample_type {
    CD_SAMPLE_UINT8 = 0,
    CD_SAMPLE_UINT16 = 1,
    CD_SAMPLE_FLOAT32 = 2
} cd_sample_type;

/* Rows of interleaved samples, top first. They are read as a TIFF of the same samples would be. */
typedef struct cd_pixels {
    size_t struct_size;
    const void *data;
    int width, height;
    int channels; /* 1 for grey, or 3 for RGB, which is the default */
    cd_sample_type type;
    size_t row_bytes; /* from one row to the next; default: no gaps */
} cd_pixels;
#define CD_PIXELS_INIT CP_OPTIONS_INIT(cd_pixels)

/* Each finds the objects of one image. A result needs neither the pixels nor the detector afterwards. */
CP_API cp_status cd_detector_predict(cd_detector *detector, const cd_pixels *pixels, cd_result **result,
                                     cp_error *error);
CP_API cp_status cd_detector_predict_file(cd_detector *detector, const char *path, cd_result **result,
                                          cp_error *error);
CP_API void cd_result_free(cd_result *result);

typedef struct cd_object {
    float box[4]; /* x1, y1, x2, y2, as it was detected */
    float score;
    int label;
    const float *rbox; /* as in cd_detection */
} cd_object;

/* The objects come best first, and the result owns them. NULL past the last. */
CP_API size_t cd_result_count(const cd_result *result);
CP_API const cd_object *cd_result_object(const cd_result *result, size_t index);
CP_API void cd_result_size(const cd_result *result, int *width, int *height);

/* Each fills the image's width x height values, row by row. A mask is 0 or 1; for a model without masks it is
 * the box. In the label image, an object has its index plus 1. */
CP_API cp_status cd_result_mask(const cd_result *result, size_t index, uint8_t *mask, cp_error *error);
CP_API cp_status cd_result_label_image(const cd_result *result, uint32_t *labels, cp_error *error);

/* The table's columns from `area` on; NULL past the last. cd_result_measure fills a value for each. */
CP_API const char *cd_result_column(const cd_result *result, size_t column);
CP_API cp_status cd_result_measure(const cd_result *result, size_t index, double *values, cp_error *error);

/* Writes the network of the weights and their settings as JSON, for exporters. */
CP_API cp_status cd_write_graph(const char *weights, const char *path, cp_error *error);

/* ---- Devices ---- */

/* Reports the CPU and each GPU, or a note on why one cannot be used. It takes no memory on any GPU. */
CP_API void cd_list_devices(cd_event_fn on_event, void *user);

typedef struct cd_device_test_options {
    size_t struct_size;
    const char *device; /* as in cd_train_options */
    const char *only;   /* optional: run the groups whose names start so */
    cd_event_fn on_event;
    void *user;
    int threads;    /* for the CPU's side */
    bool quick;     /* take whole steps in float32 alone */
    bool no_graph;  /* as in cd_train_options */
    bool full_size; /* also check convolutions at 640x640 and layers on RoIs, in about 3 GiB */
    char spare[1];
} cd_device_test_options;
#define CD_DEVICE_TEST_OPTIONS_INIT CP_OPTIONS_INIT(cd_device_test_options)

/* Compares each operation, the losses, the optimiser, prediction and whole steps with the CPU's portable
 * kernels. It reports the device and then every comparison, and cannot be stopped. If any failed, it ends
 * with CP_ERROR_DATA. `options` may be NULL. */
CP_API cp_status cd_test_device(const cd_device_test_options *options, cp_error *error);

#ifdef __cplusplus
}
#endif

#endif
