#ifndef CP_BASE_SAFETENSORS_H
#define CP_BASE_SAFETENSORS_H

#include "base/files.h"
#include "base/json_tree.h"

typedef enum { CP_TENSOR_U8, CP_TENSOR_I32, CP_TENSOR_I64, CP_TENSOR_F32 } cp_tensor_type;

enum { CP_MAX_RANK = 6 };

typedef struct {
    const char *name;
    cp_tensor_type type;
    int rank;
    int64_t shape[CP_MAX_RANK];
} cp_tensor_info;

size_t cp_tensor_elements(const cp_tensor_info *tensor);
size_t cp_tensor_bytes(const cp_tensor_info *tensor);

/* Writes the header; the caller then writes each tensor's bytes, in the same order. `metadata` holds keys
 * and values in turn, ended by NULL. */
cp_status cp_safetensors_begin(FILE *file, const cp_tensor_info *tensors, size_t count,
                               const char *const *metadata, cp_error *error);

typedef struct {
    const char *path;
    int descriptor;
    cJSON *header;
    uint64_t data_offset;
} cp_safetensors;

/* Checks that every tensor lies within the file. Close it whether or not this succeeds. */
cp_status cp_safetensors_open(cp_safetensors *file, const char *path, cp_error *error);
void cp_safetensors_close(cp_safetensors *file);

/* NULL if absent. */
const char *cp_safetensors_metadata(const cp_safetensors *file, const char *key);

/* False if absent. Gives the shape; the type is checked on reading. */
bool cp_safetensors_find(const cp_safetensors *file, const char *name, cp_tensor_info *tensor);

/* Reads part of a float32 tensor that is there. */
cp_status cp_safetensors_read(const cp_safetensors *file, const char *name, size_t first, size_t count,
                              float *floats, cp_error *error);

#endif
