/* The flags that name a dataset or shape a loader, and opening what they ask for. */
#ifndef TOOLS_INPUTS_H
#define TOOLS_INPUTS_H

#include "coco/dataset.h"
#include "common/cli.h"

extern const cli_flag dataset_flags[]; /* where the images are, how to read them, --threads and --strict */
extern const cli_flag loader_flags[];  /* what every loader takes, but for --batch-size */
extern const cli_flag batch_flags[];   /* --batch-size, and the form of masks */

extern const cli_flag label_flags[]; /* classes, semantic maps and rotated boxes */

#define CLASSES_FLAG                                                                       \
    {                                                                                      \
        "--classes", FLAG_TEXT, "FILE",                                                    \
            .help = "the categories to use, one name a line, in the order of their labels" \
    }
#define SEG_MAPS_FLAG                                                                        \
    {                                                                                        \
        "--seg-maps", FLAG_TEXT, "DIR", .help = "semantic maps, as PNGs named as the images" \
    }
#define SEG_CLASSES_FLAG                                                                                  \
    {                                                                                                     \
        "--seg-classes", FLAG_INT, "N", "their values lie below this, or are 255 (default: classes + 1)", \
            .min = 1, .max = 255                                                                          \
    }
#define FORMAT_FLAG                                                                  \
    {                                                                                \
        "--format", FLAG_CHOICE, "coco|labels|yolo|dota|voc|labelme|geojson|images", \
            .help = "of the labels (default: told from the files)"                   \
    }
#define SPLIT_FLAG                                                                                        \
    {                                                                                                     \
        "--split", FLAG_CHOICE, "train|val|test", .help = "of a dataset that has splits (default: train)" \
    }
#define CROWDS_FLAG                                                                                      \
    {                                                                                                    \
        "--crowds-as-instances", FLAG_SWITCH, .help = "pass over iscrowd, which CVAT sets on every mask" \
    }
#define SEED_FLAG                                                               \
    {                                                                           \
        "--seed", FLAG_SEED, "N", "seed of all random choices", .fallback = "0" \
    }
#define THREADS_FLAG                                                                                \
    {                                                                                               \
        "--threads", FLAG_INT, "N", "threads (default: all cores)", .min = 1, .max = CP_MAX_THREADS \
    }
#define EXACT_FLAG                                                                            \
    {                                                                                         \
        "--exact", FLAG_SWITCH, .help = "never decode a JPEG or a pyramid at a smaller scale" \
    }
#define STRICT_FLAG                                                  \
    {                                                                \
        "--strict", FLAG_SWITCH, .help = "treat warnings as failure" \
    }
#define FORCE_FLAG                                               \
    {                                                            \
        "--force", FLAG_SWITCH, .help = "replace earlier output" \
    }
#define NO_IMAGES_FLAG                                                       \
    {                                                                        \
        "--no-images", FLAG_SWITCH, .help = "do not look at the image files" \
    }

/* What the flags ask of a dataset. */
cp_reading reading_of(const cli_call *call);
cp_dataset_request dataset_request_of(cli_call *call);

/* Runs `use` on the dataset of the first operand. */
cp_status with_dataset(cli_call *call, cp_status (*use)(cli_call *, const cp_dataset *, cp_error *),
                       cp_error *error);

cp_loader_options loader_options_of(cli_call *call);

/* Runs `use` on a loader of the first operand and --config. */
cp_status with_loader(cli_call *call, const cp_loader_options *options,
                      cp_status (*use)(cli_call *, const cp_dataset *, cp_loader *, cp_error *),
                      cp_error *error);

/* Tells what was assumed in reading it. `pipeline` may be NULL. */
void note_pipeline(cli_call *call, const cp_pipeline *pipeline);

/* Adds the loader's counts to the report, in both forms. */
void report_counts(cli_call *call, const cp_counts *counts);

#endif
