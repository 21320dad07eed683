#include "base/safetensors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json_write.h"
#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors, bitmaps and TIFF samples are used as they lie in memory");

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    [CP_TENSOR_U8] = {"U8", 1},
    [CP_TENSOR_I32] = {"I32", 4},
    [CP_TENSOR_I64] = {"I64", 8},
    [CP_TENSOR_F32] = {"F32", 4},
};

size_t cp_tensor_elements(const cp_tensor_info *tensor)
{
    size_t elements = 1;
    for (int i = 0; i < tensor->rank; i++)
        elements = cp_size_mul(elements, (size_t)tensor->shape[i]);
    return elements;
}

size_t cp_tensor_bytes(const cp_tensor_info *tensor)
{
    return cp_size_mul(cp_tensor_elements(tensor), types[tensor->type].bytes);
}

cp_status cp_safetensors_begin(FILE *file, const cp_tensor_info *tensors, size_t count,
                               const char *const *metadata, cp_error *error)
{
    cp_buffer header = {0};
    cp_put_open(&header, NULL, '{');
    cp_put_open(&header, "__metadata__", '{');
    for (; *metadata; metadata += 2)
        cp_put_string(&header, metadata[0], metadata[1]);
    cp_put_close(&header, '}');
    size_t offset = 0;
    for (const cp_tensor_info *tensor = tensors; tensor < tensors + count; tensor++) {
        cp_put_open(&header, tensor->name, '{');
        cp_put_string(&header, "dtype", types[tensor->type].name);
        cp_put_open(&header, "shape", '[');
        for (int i = 0; i < tensor->rank; i++)
            cp_put_int(&header, NULL, tensor->shape[i]);
        size_t end = offset + cp_tensor_bytes(tensor);
        cp_buffer_printf(&header, "],\"data_offsets\":[%zu,%zu]}", offset, end);
        offset = end;
    }
    cp_put_close(&header, '}');
    cp_buffer_add(&header, "       ", -header.length % 8);
    bool failed = header.failed;
    if (!failed) {
        fwrite(&(uint64_t){header.length}, sizeof(uint64_t), 1, file);
        fwrite(header.data, 1, header.length, file);
    }
    cp_buffer_free(&header);
    return failed ? cp_fail_memory(error, "a safetensors header") : CP_OK;
}

/* SIZE_MAX for anything but a count. */
static size_t count_at(const cJSON *list, int index)
{
    double value = cJSON_GetNumberValue(cJSON_GetArrayItem(list, index));
    return value >= 0 && value < 0x1p52 ? (size_t)value : SIZE_MAX;
}

static bool read_shape(const cJSON *entry, cp_tensor_info *tensor)
{
    const cJSON *shape = cp_json_get(entry, "shape");
    *tensor = (cp_tensor_info){entry->string, CP_TENSOR_F32, .rank = cJSON_GetArraySize(shape)};
    bool valid = cJSON_IsArray(shape) && tensor->rank <= CP_MAX_RANK;
    for (int i = 0; valid && i < tensor->rank; i++) {
        valid = count_at(shape, i) != SIZE_MAX;
        tensor->shape[i] = (int64_t)count_at(shape, i);
    }
    return valid;
}

static bool is_tensor(const cJSON *entry)
{
    return strcmp(entry->string, "__metadata__") != 0;
}

static bool is_float32(const cJSON *entry)
{
    const char *type = cJSON_GetStringValue(cp_json_get(entry, "dtype"));
    return type && strcmp(type, types[CP_TENSOR_F32].name) == 0;
}

static cp_status check_entries(const cp_safetensors *file, uint64_t data_bytes, cp_error *error)
{
    for (const cJSON *entry = file->header->child; entry; entry = entry->next) {
        if (!is_tensor(entry))
            continue;
        cp_tensor_info tensor;
        size_t start = count_at(cp_json_get(entry, "data_offsets"), 0),
               end = count_at(cp_json_get(entry, "data_offsets"), 1);
        if (!read_shape(entry, &tensor) || start > end || end > data_bytes ||
            (is_float32(entry) && end - start != cp_tensor_bytes(&tensor)))
            return cp_fail(error, CP_ERROR_DATA,
                           "%s: the file is damaged or cut short, at tensor %s; copy it again", file->path,
                           entry->string);
    }
    return CP_OK;
}

/* A zip archive, or the legacy format of published weights: a pickle, which starts with 0x80 and its
 * protocol. A header's length can start like that too, but a brace follows it. */
static bool is_pytorch_checkpoint(const uint8_t start[9])
{
    bool is_pickle = start[0] == 0x80 && start[1] >= 2 && start[1] <= 5 && start[8] != '{';
    return is_pickle || memcmp(start, "PK\3\4", 4) == 0;
}

cp_status cp_safetensors_open(cp_safetensors *file, const char *path, cp_error *error)
{
    *file = (cp_safetensors){path, .descriptor = open(path, O_RDONLY | O_CLOEXEC)};
    uint8_t start[9] = {0};
    if (file->descriptor < 0 || cp_read_bytes(file->descriptor, start, sizeof start, 0) < 0)
        return cp_fail_errno(error, path, "read it");
    uint64_t length, size = (uint64_t)lseek(file->descriptor, 0, SEEK_END);
    memcpy(&length, start, sizeof length);
    if (is_pytorch_checkpoint(start))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: a PyTorch checkpoint, not safetensors; convert it with `python -m cocoprep "
                       "import-weights %s`",
                       path, path);
    if (start[8] != '{' || length > 16 * CP_MIB || sizeof length + length > size)
        return cp_fail(error, CP_ERROR_DATA, "%s: not a safetensors file, or a damaged one; copy it again",
                       path);
    file->data_offset = sizeof length + length;
    char *text = cp_alloc(length + 1, 1);
    if (!text)
        return cp_fail_memory(error, path);
    cp_status status = cp_read_bytes(file->descriptor, text, length, sizeof length) == (ssize_t)length
                           ? cp_json_tree_parse(text, length, path, &file->header, NULL)
                           : CP_ERROR_IO;
    free(text);
    if (status == CP_ERROR_MEMORY)
        return cp_fail_memory(error, path);
    if (status != CP_OK)
        return cp_fail(error, CP_ERROR_DATA, "%s: the file's header is damaged; copy it again", path);
    return check_entries(file, size - file->data_offset, error);
}

void cp_safetensors_close(cp_safetensors *file)
{
    if (file->path && file->descriptor >= 0)
        close(file->descriptor);
    cJSON_Delete(file->header);
    *file = (cp_safetensors){0};
}

const char *cp_safetensors_metadata(const cp_safetensors *file, const char *key)
{
    return cJSON_GetStringValue(cp_json_get(cp_json_get(file->header, "__metadata__"), key));
}

bool cp_safetensors_find(const cp_safetensors *file, const char *name, cp_tensor_info *tensor)
{
    const cJSON *entry = cp_json_get(file->header, name);
    return entry && is_tensor(entry) && read_shape(entry, tensor);
}

cp_status cp_safetensors_read(const cp_safetensors *file, const char *name, size_t first, size_t count,
                              float *floats, cp_error *error)
{
    const cJSON *entry = cp_json_get(file->header, name);
    if (!is_float32(entry))
        return cp_fail(error, CP_ERROR_DATA, "%s: %s is not float32; save the weights as that", file->path,
                       name);
    uint64_t offset =
        file->data_offset + count_at(cp_json_get(entry, "data_offsets"), 0) + first * sizeof *floats;
    if (cp_read_bytes(file->descriptor, floats, count * sizeof *floats, (off_t)offset) !=
        (ssize_t)(count * sizeof *floats))
        return cp_fail_errno(error, file->path, "read it");
    return CP_OK;
}
