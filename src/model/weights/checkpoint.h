/* Moving weights between a device and safetensors files, under MMDetection's names. */
#ifndef CD_MODEL_WEIGHTS_CHECKPOINT_H
#define CD_MODEL_WEIGHTS_CHECKPOINT_H

#include "base/safetensors.h"
#include "model/runtime/engine.h"

/* One array of the engine, whose tensors go by their names after a prefix. */
typedef struct {
    const char *prefix;
    float *floats;
    bool trained_only; /* it has no running statistics */
} cd_section;

/* `header` holds keys and values, each ended by a NUL. Refuses to write numbers that are not finite. */
cp_status cd_checkpoint_write(const char *path, const cd_engine *engine, const cd_section *sections,
                              size_t section_count, const cp_buffer *header, int64_t step, cp_error *error);

/* The size of a file with one section, with an allowance for its header. */
size_t cd_checkpoint_bytes(const cd_graph *graph);

typedef struct {
    bool partial;      /* tensors may be absent, and then stay as they are */
    bool skip_classes; /* leave the classifiers as they are */
    bool backbone_only;
    size_t loaded[CD_ROLES], total[CD_ROLES]; /* results: tensors, with the classifiers under the head */
} cd_loading;

cp_status cd_checkpoint_read(const cp_safetensors *file, const cd_engine *engine, cd_section section,
                             cd_loading *loading, cp_error *error);

#endif
