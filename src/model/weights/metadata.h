/* What weights say about themselves, in the metadata of their file. */
#ifndef CD_MODEL_WEIGHTS_METADATA_H
#define CD_MODEL_WEIGHTS_METADATA_H

#include "base/safetensors.h"
#include "coco/dataset.h"
#include "model/config/config.h"
#include "model/families/families.h"

typedef struct {
    char *name;
    char *id; /* as JSON: a number, or a quoted string */
} cd_class;

typedef struct {
    const cd_model *model;
    cd_class *classes;
    size_t class_capacity;
    int class_count;
    bool fine_masks;
    int initial_box_size;       /* as in cd_model_options; it is not saved */
    cJSON *settings;            /* of the model, as in a config; NULL if all are the defaults */
    bool chosen_classes;        /* from a list, so that other categories were left out on purpose */
    bool named;                 /* false for weights from elsewhere, whose classes are only numbered */
    bool boxes_only;            /* its training set had no masks, so its own mean nothing */
    double operating_threshold; /* the least score of an object, as validation found it; 0 if unknown */
    cp_pixel_choice pixels;
    cd_normalization normalization;
    cp_channel_order order;
    int input_width, input_height; /* the largest that it was trained at */
    cp_buffer categories;          /* the items of a JSON list; only written, for export-weights */
    cJSON *test_pipeline;          /* a list of transforms; NULL for weights from elsewhere */
    cd_test_settings test;
} cd_metadata;

/* The default model's normalisation and test settings, and no classes. */
cd_metadata cd_default_metadata(void);
void cd_metadata_free(cd_metadata *metadata);

/* Also takes its defaults. */
void cd_metadata_set_model(cd_metadata *metadata, const cd_model *model);

/* Builds the graph that the weights belong to. Free it whether or not this succeeds. Wrong settings are
 * reported under `source`. */
cp_status cd_build_network(const cd_metadata *metadata, const char *source, cd_graph *graph, cp_error *error);

static inline bool cd_predicts_masks(const cd_graph *graph, const cd_metadata *metadata)
{
    return cd_yields_masks(graph) && !metadata->boxes_only;
}

/* The least score of an object. Weights that no validation has given one get a usual value. */
static inline double cd_operating_threshold(const cd_metadata *metadata)
{
    return metadata->operating_threshold > 0 ? metadata->operating_threshold : 0.3;
}

/* Adds a class with the name and id of a label of the dataset. */
cp_status cd_metadata_add_label(cd_metadata *metadata, const cp_dataset *dataset, size_t label,
                                cp_error *error);

/* Records the categories as the annotation file orders and spells them, since MMDetection's labels follow
 * that. */
cp_status cd_metadata_list_categories(cd_metadata *metadata, const cp_dataset *dataset, cp_error *error);

/* CD_NONE if it has none of that name. */
int cd_metadata_find_class(const cd_metadata *metadata, const char *name);
/* The class that finds the objects of a dataset's label, or CD_NONE. */
int cd_class_of_label(const cd_metadata *metadata, const cp_dataset *dataset, size_t label);
bool cd_same_classes(const cd_metadata *a, const cd_metadata *b);

/* For each class, the dataset's label for it or CD_NONE: by name or, for numbered classes, by position. Where
 * categories share a name, one that is in use comes before a placeholder. */
void cd_match_classes(const cd_metadata *metadata, const cp_dataset *dataset, int *label_of_class);

/* Gives a reading the weights' `channels` and `intensity`, where it has none of its own. */
void cd_inherit_pixels(const cd_metadata *metadata, cp_reading *reading);

/* Fills default metadata from the file. Where that has none, its tensors' shapes tell what they can. */
cp_status cd_metadata_read(const cp_safetensors *file, cd_metadata *metadata, cp_error *error);

/* Appends keys and values, each ended by a NUL. */
void cd_metadata_write(const cd_metadata *metadata, cp_buffer *header);
void cd_add_header_entry(cp_buffer *header, const char *key, const char *format, ...) CP_PRINTF(3);

#endif
