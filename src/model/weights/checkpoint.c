#include "model/weights/checkpoint.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/families/families.h"

enum { CHUNK = 8192, NAME_BYTES = 128, MOST_METADATA = 128 };

static bool holds(const cd_graph *graph, cd_section section, cd_entry entry)
{
    return !section.trained_only ||
           (entry.parameter != CD_NONE && cd_is_trained(&graph->parameters[entry.parameter]));
}

static cp_tensor_info describe(const cd_graph *graph, cd_entry entry, const char *name)
{
    if (entry.parameter == CD_NONE)
        return (cp_tensor_info){.name = name, .type = CP_TENSOR_I64};
    const cd_parameter *parameter = &graph->parameters[entry.parameter];
    cp_tensor_info tensor = {.name = name, .type = CP_TENSOR_F32, .rank = parameter->rank};
    for (int i = 0; i < parameter->rank; i++)
        tensor.shape[i] = parameter->shape[i];
    return tensor;
}

static bool all_finite(const float *floats, size_t count)
{
    bool finite = true;
    for (size_t i = 0; i < count; i++)
        finite &= isfinite(floats[i]) != 0;
    return finite;
}

static bool write_entry(FILE *file, const cd_engine *engine, const float *floats, cd_entry entry,
                        int64_t step)
{
    if (entry.parameter == CD_NONE) {
        fwrite(&(int64_t){step * entry.batches_per_step}, sizeof(int64_t), 1, file);
        return true;
    }
    const cd_parameter *parameter = &engine->capacity.graph->parameters[entry.parameter];
    float chunk[CHUNK];
    for (size_t done = 0; done < parameter->count; done += CHUNK) {
        size_t count = CP_MIN(parameter->count - done, CHUNK);
        engine->backend->read(engine->device, chunk, floats + parameter->offset + done, count);
        if (!all_finite(chunk, count))
            return false;
        fwrite(chunk, sizeof *chunk, count, file);
    }
    return true;
}

typedef struct {
    char name[NAME_BYTES];
    const float *floats;
    cd_entry entry;
} planned_tensor;

static cp_status write_tensors(cp_output *output, const cd_engine *engine, const planned_tensor *planned,
                               const cp_tensor_info *tensors, size_t count, const cp_buffer *header,
                               int64_t step, cp_error *error)
{
    const char *texts[MOST_METADATA + 1] = {0};
    size_t at = 0;
    for (size_t i = 0; i < MOST_METADATA && at < header->length; i++) {
        texts[i] = header->data + at;
        at += strlen(texts[i]) + 1;
    }
    CP_TRY(cp_safetensors_begin(output->file, tensors, count, texts, error));
    for (size_t i = 0; i < count; i++)
        if (!write_entry(output->file, engine, planned[i].floats, planned[i].entry, step))
            return cp_fail(error, CP_ERROR_DATA,
                           "%s is not finite, so %s stays as it was; lower the learning rate",
                           planned[i].name, output->path.text);
    return engine->backend->wait(engine->device, NULL, error);
}

/* A section's counts of batches, or else its parameters. Returns their number. */
static size_t list_tensors(const cd_graph *graph, cd_section section, bool counts, planned_tensor *planned,
                           cp_tensor_info *tensors)
{
    size_t count = 0;
    for (uint32_t number = 0; number < graph->names.count; number++) {
        cd_entry entry = graph->entries[number];
        if (!holds(graph, section, entry) || (entry.parameter == CD_NONE) != counts)
            continue;
        planned[count] = (planned_tensor){.floats = section.floats, .entry = entry};
        snprintf(planned[count].name, NAME_BYTES, "%s%s", section.prefix,
                 cp_name_text(&graph->names, number));
        tensors[count] = describe(graph, entry, planned[count].name);
        count++;
    }
    return count;
}

cp_status cd_checkpoint_write(const char *path, const cd_engine *engine, const cd_section *sections,
                              size_t section_count, const cp_buffer *header, int64_t step, cp_error *error)
{
    const cd_graph *graph = engine->capacity.graph;
    size_t most = section_count * graph->names.count;
    size_t count = 0;
    planned_tensor *planned = cp_alloc(most, sizeof *planned);
    cp_tensor_info *tensors = cp_alloc(most, sizeof *tensors);
    cp_output output = {0};
    cp_status status = planned && tensors && !header->failed ? cp_output_open(&output, path, error)
                                                             : cp_fail_memory(error, path);
    output.durable = true;
    if (status == CP_OK) {
        /* The eight-byte counts come first, so that every tensor is aligned. */
        for (size_t i = 0; i < section_count; i++)
            count += list_tensors(graph, sections[i], true, planned + count, tensors + count);
        for (size_t i = 0; i < section_count; i++)
            count += list_tensors(graph, sections[i], false, planned + count, tensors + count);
        status = write_tensors(&output, engine, planned, tensors, count, header, step, error);
    }
    free(planned);
    free(tensors);
    return cp_output_finish(&output, status, error);
}

size_t cd_checkpoint_bytes(const cd_graph *graph)
{
    size_t bytes = 16 * CP_KIB;
    for (const cd_entry *entry = graph->entries; entry < graph->entries + graph->names.count; entry++) {
        size_t floats = entry->parameter == CD_NONE ? 2 : graph->parameters[entry->parameter].count;
        bytes += floats * sizeof(float) + NAME_BYTES;
    }
    return bytes;
}

/* Weights that only start a run may hold anything: the first step will tell. */
static cp_status read_entry(const cp_safetensors *file, const cd_engine *engine, float *floats,
                            cd_entry entry, cp_tensor_info found, bool must_be_finite, cp_error *error)
{
    const cd_graph *graph = engine->capacity.graph;
    const cd_parameter *parameter = &graph->parameters[entry.parameter];
    cp_tensor_info wanted = describe(graph, entry, found.name);
    if (found.rank != wanted.rank || memcmp(found.shape, wanted.shape, sizeof found.shape) != 0)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: %s has another shape than in this model; check --model, and the config's model section",
            file->path, found.name);
    float chunk[CHUNK];
    for (size_t done = 0; done < parameter->count; done += CHUNK) {
        size_t count = CP_MIN(parameter->count - done, CHUNK);
        CP_TRY(cp_safetensors_read(file, found.name, done, count, chunk, error));
        if (must_be_finite && !all_finite(chunk, count))
            return cp_fail(error, CP_ERROR_DATA,
                           "%s: %s is not finite, so the file is damaged; use an earlier checkpoint",
                           file->path, found.name);
        engine->backend->write(engine->device, floats + parameter->offset + done, chunk, count);
    }
    return CP_OK;
}

cp_status cd_checkpoint_read(const cp_safetensors *file, const cd_engine *engine, cd_section section,
                             cd_loading *loading, cp_error *error)
{
    const cd_graph *graph = engine->capacity.graph;
    for (uint32_t number = 0; number < graph->names.count; number++) {
        cd_entry entry = graph->entries[number];
        const char *bare = cp_name_text(&graph->names, number);
        if (entry.parameter == CD_NONE || !holds(graph, section, entry))
            continue;
        cd_role role = graph->parameters[entry.parameter].role;
        cd_role part = role == CD_CLASSIFIER ? CD_HEAD : role;
        loading->total[part]++;
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s%s", section.prefix, bare);
        cp_tensor_info found;
        bool present = cp_safetensors_find(file, name, &found) ||
                       cp_safetensors_find(file, cd_without_backbone(name), &found);
        if (!present && !loading->partial)
            return cp_fail(
                error, CP_ERROR_DATA,
                "%s: it lacks %s, so it is not a whole model of this kind; check the file and --model",
                file->path, name);
        bool unwanted =
            loading->backbone_only ? role != CD_BACKBONE : loading->skip_classes && role == CD_CLASSIFIER;
        if (!present || unwanted)
            continue;
        CP_TRY(read_entry(file, engine, section.floats, entry, found, !loading->partial, error));
        loading->loaded[part]++;
    }
    return CP_OK;
}
