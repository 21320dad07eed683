#include "model/weights/metadata.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"
#include "coco/class_list.h"
#include "coco/writer.h"
#include "formats/label_file.h"

/* A file takes the lowest version that can hold it. The second adds the tensors of fine masks, and the third
 * `channels` and `intensity`. */
enum { STOCK_WEIGHTS_VERSION = 1, FINE_WEIGHTS_VERSION = 2, WEIGHTS_VERSION = 3 };

static void take_defaults(cd_metadata *metadata, const cd_model *model)
{
    metadata->normalization = cd_normalization_of_model(model);
    metadata->order = cd_order_of_model(model);
    metadata->test.score_threshold = model->family->score_threshold;
    metadata->test.iou_threshold = model->family->iou_threshold;
}

cd_metadata cd_default_metadata(void)
{
    cd_metadata metadata = {.test = {.mask_threshold = 0.5, .suppression = CD_NMS}};
    take_defaults(&metadata, cd_default_model());
    return metadata;
}

void cd_metadata_set_model(cd_metadata *metadata, const cd_model *model)
{
    metadata->model = model;
    take_defaults(metadata, model);
}

cp_status cd_build_network(const cd_metadata *metadata, const char *source, cd_graph *graph, cp_error *error)
{
    cd_model_options options = {.classes = metadata->class_count,
                                .fine_masks = metadata->fine_masks,
                                .initial_box_size = metadata->initial_box_size,
                                .settings = metadata->settings};
    cp_status status = cd_build_model(graph, metadata->model, &options, error);
    if (status == CP_ERROR_ARGUMENT)
        cp_error_prefix(error, "%s", source);
    return status;
}

void cd_metadata_free(cd_metadata *metadata)
{
    for (int i = 0; i < metadata->class_count; i++) {
        free(metadata->classes[i].name);
        free(metadata->classes[i].id);
    }
    free(metadata->classes);
    cp_buffer_free(&metadata->categories);
    cJSON_Delete(metadata->test_pipeline);
    cJSON_Delete(metadata->settings);
}

static cp_status add_class(cd_metadata *metadata, const char *name, const char *id, cp_error *error)
{
    if (!CP_GROW(metadata->classes, metadata->class_capacity, (size_t)metadata->class_count + 1))
        return cp_fail_memory(error, "the classes");
    cd_class *added = &metadata->classes[metadata->class_count++];
    *added = (cd_class){.name = strdup(name), .id = strdup(id)};
    return added->name && added->id ? CP_OK : cp_fail_memory(error, "the classes");
}

cp_status cd_metadata_add_label(cd_metadata *metadata, const cp_dataset *dataset, size_t label,
                                cp_error *error)
{
    cp_buffer id = {0};
    cp_put_id(&id, NULL, dataset, dataset->categories[label].id, dataset->categories[label].id_quoted);
    cp_status status = id.failed ? cp_fail_memory(error, "the classes")
                                 : add_class(metadata, cp_dataset_class_name(dataset, label), id.data, error);
    cp_buffer_free(&id);
    return status;
}

cp_status cd_metadata_list_categories(cd_metadata *metadata, const cp_dataset *dataset, cp_error *error)
{
    cp_buffer *out = &metadata->categories;
    const cp_category *all = dataset->file_categories ? dataset->file_categories : dataset->categories;
    size_t count = dataset->file_categories ? dataset->file_category_count : dataset->category_count;
    cp_keyed *order = cp_alloc(count, sizeof *order);
    if (!order)
        return cp_fail_memory(error, "the classes");
    for (uint32_t i = 0; i < count; i++)
        order[i] = (cp_keyed){.key = (double)all[i].record.offset, .index = i};
    cp_sort_keyed(order, count);
    for (size_t i = 0; i < count; i++) {
        const cp_category *category = &all[order[i].index];
        cp_put_open(out, NULL, '{');
        cp_put_id(out, "id", dataset, category->id, category->id_quoted);
        cp_put_string(out, "name", cp_dataset_text(dataset, category->written_name));
        cp_put_close(out, '}');
    }
    free(order);
    return out->failed ? cp_fail_memory(error, "the classes") : CP_OK;
}

int cd_metadata_find_class(const cd_metadata *metadata, const char *name)
{
    for (int i = 0; i < metadata->class_count; i++)
        if (cp_same_class_name(metadata->classes[i].name, name))
            return i;
    return CD_NONE;
}

/* Label images name no class, so a model of one class suits them, and a model trained on them suits any one.
 */
static bool share_their_only_class(const cd_metadata *metadata, const cp_dataset *dataset)
{
    if (!metadata->named || metadata->class_count != 1 || cp_dataset_class_count(dataset) != 1)
        return false;
    return cp_same_class_name(metadata->classes[0].name, CP_DEFAULT_CLASS) ||
           cp_same_class_name(cp_dataset_class_name(dataset, 0), CP_DEFAULT_CLASS);
}

int cd_class_of_label(const cd_metadata *metadata, const cp_dataset *dataset, size_t label)
{
    if (share_their_only_class(metadata, dataset))
        return 0;
    return cd_metadata_find_class(metadata, cp_dataset_class_name(dataset, label));
}

bool cd_same_classes(const cd_metadata *a, const cd_metadata *b)
{
    bool same = a->class_count == b->class_count;
    for (int i = 0; same && a->named && b->named && i < a->class_count; i++)
        same = cp_same_class_name(a->classes[i].name, b->classes[i].name);
    return same;
}

/* Categories that share a name and are both in use are told apart by their position, as in training. */
static int label_of_name(const cp_dataset *dataset, const char *name, size_t position)
{
    if (position < dataset->category_count && dataset->categories[position].used &&
        cp_same_class_name(cp_dataset_class_name(dataset, position), name))
        return (int)position;
    uint32_t label = cp_dataset_find_class(dataset, name);
    return label == CP_NO_NAME ? CD_NONE : (int)label;
}

void cd_match_classes(const cd_metadata *metadata, const cp_dataset *dataset, int *label_of_class)
{
    bool same_count = cp_dataset_class_count(dataset) == (size_t)metadata->class_count;
    bool by_name = metadata->named && !share_their_only_class(metadata, dataset);
    for (int i = 0; i < metadata->class_count; i++) {
        if (by_name)
            label_of_class[i] = label_of_name(dataset, metadata->classes[i].name, (size_t)i);
        else
            label_of_class[i] = same_count ? i : CD_NONE;
    }
}

void cd_add_header_entry(cp_buffer *header, const char *key, const char *format, ...)
{
    char *value;
    va_list arguments;
    va_start(arguments, format);
    bool made = vasprintf(&value, format, arguments) >= 0;
    va_end(arguments);
    header->failed |= !made;
    if (!made)
        return;
    cp_buffer_add(header, key, strlen(key) + 1);
    cp_buffer_add(header, value, strlen(value) + 1);
    free(value);
}

void cd_inherit_pixels(const cd_metadata *metadata, cp_reading *reading)
{
    if (!reading->channels)
        reading->channels = cp_chosen_channels(&metadata->pixels);
    if (!reading->intensity && !reading->bit_depth)
        reading->intensity = cp_chosen_intensity(&metadata->pixels);
}

static int version_needed(const cd_metadata *metadata)
{
    if (!cp_pixel_choice_is_default(&metadata->pixels))
        return WEIGHTS_VERSION;
    return metadata->fine_masks ? FINE_WEIGHTS_VERSION : STOCK_WEIGHTS_VERSION;
}

/* As JSON, whose decimal point does not follow the locale. */
static void add_threshold(cp_buffer *header, double threshold)
{
    cp_buffer number = {0};
    cp_put_double(&number, NULL, threshold);
    cd_add_header_entry(header, "operating_threshold", "%s", cp_buffer_string(&number));
    header->failed |= number.failed;
    cp_buffer_free(&number);
}

static void add_tree(cp_buffer *header, const char *key, const cJSON *tree)
{
    cp_buffer text = {0};
    cp_put_tree(&text, tree);
    cd_add_header_entry(header, key, "%s", cp_buffer_string(&text));
    header->failed |= text.failed;
    cp_buffer_free(&text);
}

void cd_metadata_write(const cd_metadata *metadata, cp_buffer *header)
{
    cp_buffer names = {0}, ids = {0}, normalization = {0}, test = {0};
    for (int i = 0; i < metadata->class_count; i++) {
        cp_put_string(&names, NULL, metadata->classes[i].name);
        cp_put_string(&ids, NULL, metadata->classes[i].id);
    }
    cp_put_floats(&normalization, "mean", metadata->normalization.mean, 3);
    cp_put_floats(&normalization, "std", metadata->normalization.std, 3);
    cp_put_bool(&normalization, "to_rgb", metadata->order == CP_RGB);
    cd_put_test_settings(&test, &metadata->test);
    cd_add_header_entry(header, "format", "pt"); /* what PyTorch's loaders look for */
    cd_add_header_entry(header, "cocodet_version", "%d", version_needed(metadata));
    cd_add_header_entry(header, "model", "%s", metadata->model->name);
    if (metadata->settings)
        add_tree(header, "model_settings", metadata->settings);
    cd_add_header_entry(header, "classes", "[%s]", cp_buffer_string(&names));
    cd_add_header_entry(header, "class_ids", "[%s]", cp_buffer_string(&ids));
    cd_add_header_entry(header, "categories", "[%s]", cp_buffer_string(&metadata->categories));
    if (metadata->chosen_classes)
        cd_add_header_entry(header, "chosen_classes", "true");
    if (metadata->boxes_only)
        cd_add_header_entry(header, "boxes_only", "true");
    if (metadata->operating_threshold > 0)
        add_threshold(header, metadata->operating_threshold);
    if (cp_chosen_channels(&metadata->pixels))
        cd_add_header_entry(header, "channels", "%s", cp_chosen_channels(&metadata->pixels));
    if (cp_chosen_intensity(&metadata->pixels))
        cd_add_header_entry(header, "intensity", "%s", cp_chosen_intensity(&metadata->pixels));
    cd_add_header_entry(header, "normalization", "{%s}", cp_buffer_string(&normalization));
    cd_add_header_entry(header, "input_size", "[%d,%d]", metadata->input_width, metadata->input_height);
    add_tree(header, "test_pipeline", metadata->test_pipeline);
    cd_add_header_entry(header, "test", "%s", cp_buffer_string(&test));
    cp_buffer *parts[] = {&names, &ids, &normalization, &test};
    for (size_t i = 0; i < CP_COUNT(parts); i++) {
        header->failed |= parts[i]->failed;
        cp_buffer_free(parts[i]);
    }
}

static bool read_triple(const cJSON *list, float values[3])
{
    for (int c = 0; c < 3; c++)
        values[c] = (float)cJSON_GetNumberValue(cJSON_GetArrayItem(list, c));
    return isfinite(values[0] + values[1] + values[2]);
}

static bool is_id(const char *text)
{
    cp_json json = {.at = text};
    bool plain = cp_json_peek(&json) == '"' || cp_json_at_number(&json);
    cp_json_skip(&json);
    return plain && !json.fault_at && !*json.at;
}

enum { NAMES, IDS, NORMALIZATION, TEST, INPUT_SIZE, THRESHOLD, TREES };

/* Fails for want of memory, or else because the metadata is damaged. */
static cp_status read_trees(const cp_safetensors *file, cJSON *trees[TREES], cd_metadata *metadata)
{
    static const char *const keys[TREES] = {"classes", "class_ids",  "normalization",
                                            "test",    "input_size", "operating_threshold"};
    for (int i = 0; i < TREES; i++) {
        const char *text = cp_safetensors_metadata(file, keys[i]);
        if (!text && i >= INPUT_SIZE) /* imported weights have neither of the last two */
            text = "0";
        CP_TRY(text ? cp_json_tree_parse(text, strlen(text), keys[i], &trees[i], NULL) : CP_ERROR_DATA);
    }
    metadata->operating_threshold = cJSON_GetNumberValue(trees[THRESHOLD]);
    if (!(metadata->operating_threshold >= 0 && metadata->operating_threshold <= 1))
        return CP_ERROR_DATA;
    const cJSON *id = trees[IDS]->child;
    for (const cJSON *name = trees[NAMES]->child; name; name = name->next, id = id->next) {
        if (!id || !cJSON_IsString(name) || !cJSON_IsString(id) || !is_id(id->valuestring))
            return CP_ERROR_DATA;
        CP_TRY(add_class(metadata, name->valuestring, id->valuestring, NULL));
    }
    metadata->input_width = cp_stated_side(cJSON_GetNumberValue(cJSON_GetArrayItem(trees[INPUT_SIZE], 0)));
    metadata->input_height = cp_stated_side(cJSON_GetNumberValue(cJSON_GetArrayItem(trees[INPUT_SIZE], 1)));
    const char *pipeline = cp_safetensors_metadata(file, "test_pipeline");
    if (!pipeline)
        return CP_ERROR_DATA;
    CP_TRY(cp_json_tree_parse(pipeline, strlen(pipeline), "test_pipeline", &metadata->test_pipeline, NULL));
    metadata->order = cJSON_IsTrue(cp_json_get(trees[NORMALIZATION], "to_rgb")) ? CP_RGB : CP_BGR;
    if (!read_triple(cp_json_get(trees[NORMALIZATION], "mean"), metadata->normalization.mean) ||
        !read_triple(cp_json_get(trees[NORMALIZATION], "std"), metadata->normalization.std))
        return CP_ERROR_DATA;
    return cd_test_settings_read(trees[TEST], "", &metadata->test, NULL);
}

static cp_status take_recognized(const cd_recognized *found, cd_metadata *metadata, cp_error *error)
{
    metadata->fine_masks = found->fine_masks;
    for (int i = 1; i <= CP_MIN(found->classes, 100000); i++) {
        char number[24];
        snprintf(number, sizeof number, "%d", i);
        CP_TRY(add_class(metadata, number, number, error));
    }
    if (!metadata->model || !(found->settings.length || found->settings.failed))
        return CP_OK;
    cp_buffer text = {0};
    cp_buffer_printf(&text, "{%s}", cp_buffer_string(&found->settings));
    cp_status status =
        text.failed || found->settings.failed
            ? cp_fail_memory(error, "the model's settings")
            : cp_json_tree_parse(text.data, text.length, "settings", &metadata->settings, error);
    cp_buffer_free(&text);
    return status;
}

/* Weights from other tools have no metadata, so each family looks at their tensors. Classes are numbered. */
static cp_status recognize(const cp_safetensors *file, cd_metadata *metadata, cp_error *error)
{
    cd_recognized found = {0};
    for (const cd_family *const *family = cd_families; *family && !metadata->model; family++) {
        cp_buffer_cut(&found.settings, 0);
        const cd_model *model = (*family)->recognize(*family, file, &found);
        if (model)
            cd_metadata_set_model(metadata, model);
    }
    cp_status status = take_recognized(&found, metadata, error);
    cp_buffer_free(&found.settings);
    return status;
}

static cp_status read_settings(const cp_safetensors *file, cd_metadata *metadata)
{
    const char *text = cp_safetensors_metadata(file, "model_settings");
    if (!text)
        return CP_OK;
    CP_TRY(cp_json_tree_parse(text, strlen(text), "model_settings", &metadata->settings, NULL));
    return cJSON_IsObject(metadata->settings) ? CP_OK : CP_ERROR_DATA;
}

static cp_status read_model(const cp_safetensors *file, cd_metadata *metadata, cp_error *error)
{
    const char *name = cp_safetensors_metadata(file, "model");
    const cd_model *model;
    if (!name)
        return cp_fail(error, CP_ERROR_DATA, "%s: its metadata is damaged; copy it again", file->path);
    if (cd_find_model(name, &model, NULL) != CP_OK)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it holds \"%.60s\", a model that this cocodet lacks; update to read it",
                       file->path, name);
    cd_metadata_set_model(metadata, model);
    cd_recognized found = {0};
    model->family->recognize(model->family, file, &found);
    metadata->fine_masks = found.fine_masks;
    cp_buffer_free(&found.settings);
    return CP_OK;
}

cp_status cd_metadata_read(const cp_safetensors *file, cd_metadata *metadata, cp_error *error)
{
    const char *version = cp_safetensors_metadata(file, "cocodet_version");
    if (!version)
        return recognize(file, metadata, error);
    if (strtol(version, NULL, 10) > WEIGHTS_VERSION)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: its format is version %s, from a newer cocodet; update to read it", file->path,
                       version);
    CP_TRY(read_model(file, metadata, error));
    cJSON *trees[TREES] = {0};
    cp_status status = read_trees(file, trees, metadata);
    if (status == CP_OK)
        status = read_settings(file, metadata);
    if (status == CP_OK)
        status = cp_pixel_choice_parse(cp_safetensors_metadata(file, "channels"),
                                       cp_safetensors_metadata(file, "intensity"), &metadata->pixels, NULL);
    metadata->named = status == CP_OK;
    metadata->chosen_classes = cp_safetensors_metadata(file, "chosen_classes") != NULL;
    metadata->boxes_only = cp_safetensors_metadata(file, "boxes_only") != NULL;
    for (int i = 0; i < TREES; i++)
        cJSON_Delete(trees[i]);
    if (status == CP_ERROR_MEMORY)
        return cp_fail_memory(error, file->path);
    return metadata->named
               ? CP_OK
               : cp_fail(error, CP_ERROR_DATA, "%s: its metadata is damaged; copy it again", file->path);
}
