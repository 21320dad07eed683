/* The flags that name a dataset or shape a loader, and opening what they ask for. */
#ifndef TOOLS_INPUTS_H
#define TOOLS_INPUTS_H

#include "coco/dataset.h"
#include "common/cli.h"

extern const cli_flag dataset_flags[]; /* where the images are, how to read them, --threads and --strict */
extern const cli_flag loader_flags[];  /* what every loader takes, but for --batch-size */
extern const cli_flag batch_flags[];   /* --batch-size, and the form of masks */
extern const cli_flag label_flags[];   /* classes, semantic maps and rotated boxes */

#define CLASSES_FLAG                                                                                        \
    {                                                                                                       \
        "--classes", FLAG_TEXT, "FILE",                                                                     \
            .help = "Use only the classes that this file lists, one a line, and number them in that order." \
    }
#define SEG_MAPS_FLAG                                                                           \
    {                                                                                           \
        "--seg-maps", FLAG_TEXT, "DIR",                                                         \
            .help = "Read semantic maps from this folder. Each is a PNG with its image's name." \
    }
#define SEG_CLASSES_FLAG                                                                                    \
    {                                                                                                       \
        "--seg-classes", FLAG_INT, "N",                                                                     \
            "The maps' values are below N, or 255 to ignore a pixel. The default is the number of classes " \
            "plus 1.",                                                                                      \
            .min = 1, .max = 255                                                                            \
    }
#define FORMAT_FLAG                                                                         \
    {                                                                                       \
        "--format", FLAG_CHOICE, "coco|labels|yolo|dota|voc|labelme|geojson|images",        \
            .help = "Read the labels in this format. By default it is told from the files." \
    }
#define SPLIT_FLAG                                                                      \
    {                                                                                   \
        "--split", FLAG_CHOICE, "train|val|test",                                       \
            .help = "Read this split, if the dataset has splits. The default is train." \
    }
#define CROWDS_FLAG                                                                                    \
    {                                                                                                  \
        "--crowds-as-instances", FLAG_SWITCH,                                                          \
            .help = "Read annotations with iscrowd as ordinary instances. CVAT sets it on every mask." \
    }
#define SEED_FLAG                                                             \
    {                                                                         \
        "--seed", FLAG_SEED, "N", "Seed all random choices.", .fallback = "0" \
    }
#define THREADS_FLAG                                                                    \
    {                                                                                   \
        "--threads", FLAG_INT, "N", "Use N threads. The default is one for each core.", \
            .min = 1, .max = CP_MAX_THREADS                                             \
    }
#define EXACT_FLAG                                                                                        \
    {                                                                                                     \
        "--exact", FLAG_SWITCH,                                                                           \
            .help =                                                                                       \
                "Decode images at full size, even where a smaller scale of a JPEG or a pyramid would do." \
    }
#define STRICT_FLAG                                                      \
    {                                                                    \
        "--strict", FLAG_SWITCH, .help = "Fail if there is any warning." \
    }
#define MEMORY_BUDGET_FLAG                                                                                 \
    {                                                                                                      \
        "--memory-budget", FLAG_BYTES, "SIZE",                                                             \
            .help = "Keep the whole process within this much memory, such as 512M or 12G. The default is " \
                    "what is free."                                                                        \
    }
#define FORCE_FLAG                                                         \
    {                                                                      \
        "--force", FLAG_SWITCH, .help = "Replace the output if it exists." \
    }
#define NO_IMAGES_FLAG                                                                      \
    {                                                                                       \
        "--no-images", FLAG_SWITCH, .help = "Read only the labels, and open no image file." \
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
