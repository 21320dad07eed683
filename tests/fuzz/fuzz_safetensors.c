/* A file of weights: its header, the model that its metadata describes, and each tensor. */
#include "support.h"

#include "base/memory.h"
#include "model/weights/metadata.h"

/* A tensor that the file was opened with lies within it. */
static void read_tensor(const cp_safetensors *file, const char *name, size_t size)
{
    cp_tensor_info tensor;
    if (!cp_safetensors_find(file, name, &tensor))
        return;
    cp_error error = {0};
    size_t count = CP_MIN(cp_tensor_elements(&tensor), size);
    float *floats = cp_alloc(count, sizeof *floats);
    cp_status status = cp_safetensors_read(file, name, 0, count, floats, &error);
    REQUIRE(succeeded(status, &error) || status == CP_ERROR_DATA);
    free(floats);
}

static void read_file(const uint8_t *data, size_t size)
{
    cp_error error = {0};
    cp_safetensors file;
    if (succeeded(cp_safetensors_open(&file, file_holding(data, size), &error), &error)) {
        cd_metadata metadata = cd_default_metadata();
        succeeded(cd_metadata_read(&file, &metadata, &error), &error);
        cd_metadata_free(&metadata);
        for (const cJSON *entry = file.header->child; entry; entry = entry->next)
            read_tensor(&file, entry->string, size);
    }
    cp_safetensors_close(&file);
}

/* Few mutations keep the header's length right, so a header that a NUL ends is also tried with its true one.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_file(data, size);
    uint8_t *mended = size > sizeof(uint64_t) ? malloc(size) : NULL;
    if (!mended)
        return 0;
    uint64_t length = strnlen((const char *)data + sizeof length, size - sizeof length);
    memcpy(mended, data, size);
    memcpy(mended, &length, sizeof length);
    read_file(mended, size);
    free(mended);
    return 0;
}
