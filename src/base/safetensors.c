#include "base/safetensors.h"

#include "base/json_write.h"
#include "base/numbers.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors and bitmaps are used as they lie in memory");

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
