#include "formats/data_yaml.h"

#include <string.h>

#include "base/json_write.h"
#include "base/text.h"
#include "formats/text_lines.h"

enum { MOST_CLASSES = 1000000 };

int cp_parse_class_number(const char *text)
{
    double number = cp_parse_number(text);
    return number >= 0 && number < MOST_CLASSES && number == floor(number) ? (int)number : -1;
}

#ifdef CP_HAVE_YAML
#include <yaml.h>

typedef struct {
    const char *path;
    cp_import *import;
    yaml_document_t document;
} reader;

static yaml_node_t *node_at(reader *r, int index)
{
    return yaml_document_get_node(&r->document, index);
}

/* NULL for a list or a map. */
static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = text_of(node);
    return text && (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
}

/* Of the top-level map; NULL if it is absent or null. The last of a repeated key counts, as in PyYAML. */
static yaml_node_t *member(reader *r, const char *key)
{
    yaml_node_t *root = yaml_document_get_root_node(&r->document), *found = NULL;
    for (yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
         pair++) {
        const char *name = text_of(node_at(r, pair->key));
        if (name && strcmp(name, key) == 0)
            found = node_at(r, pair->value);
    }
    return found && !is_null(found) ? found : NULL;
}

/* A lone value counts as a list of one. */
static size_t item_count(const yaml_node_t *node)
{
    return node->type == YAML_SEQUENCE_NODE
               ? (size_t)(node->data.sequence.items.top - node->data.sequence.items.start)
               : 1;
}

static yaml_node_t *item_at(reader *r, yaml_node_t *node, size_t index)
{
    return node->type == YAML_SEQUENCE_NODE ? node_at(r, node->data.sequence.items.start[index]) : node;
}

static int whole_number(const yaml_node_t *node)
{
    return text_of(node) ? cp_parse_class_number(text_of(node)) : -1;
}

static cp_status refuse(const reader *r, const yaml_node_t *node, const char *what, cp_error *error)
{
    return cp_fail(error, CP_ERROR_DATA, "%s: line %zu: %s", r->path, node->start_mark.line + 1, what);
}

static cp_status add_class(reader *r, int number, const yaml_node_t *name, cp_error *error)
{
    size_t known = r->import->class_keys.count;
    if (number < 0 || !text_of(name))
        return refuse(
            r, name, "a class is not a number with a name; write `0: apple`, or list the names alone", error);
    if (!cp_import_number_class(r->import, (uint32_t)number, text_of(name)))
        return cp_fail_memory(error, "the classes");
    return r->import->class_keys.count > known
               ? CP_OK
               : refuse(r, name, "two classes have one number; renumber one", error);
}

static cp_status read_classes(reader *r, cp_error *error)
{
    yaml_node_t *names = member(r, "names"), *count = member(r, "nc");
    r->import->lists_classes = names || count;
    if (count && whole_number(count) < 0)
        return refuse(r, count, "nc is not a number of classes; correct or remove it", error);
    for (int i = 0; !names && count && i < whole_number(count); i++)
        if (!cp_import_number_class(r->import, (uint32_t)i, NULL))
            return cp_fail_memory(error, "the classes");
    if (!names)
        return CP_OK;
    if (names->type == YAML_MAPPING_NODE) {
        for (yaml_node_pair_t *pair = names->data.mapping.pairs.start; pair < names->data.mapping.pairs.top;
             pair++)
            CP_TRY(add_class(r, whole_number(node_at(r, pair->key)), node_at(r, pair->value), error));
    } else {
        for (size_t i = 0; i < item_count(names); i++)
            CP_TRY(add_class(r, (int)i, item_at(r, names, i), error));
    }
    if (count && (size_t)whole_number(count) != r->import->class_keys.count)
        return refuse(r, count, "nc is not the number of names; correct or remove it", error);
    return CP_OK;
}

static cp_status read_keypoint_shape(reader *r, cp_error *error)
{
    yaml_node_t *shape = member(r, "kpt_shape");
    if (!shape)
        return CP_OK;
    if (item_count(shape) == 2) {
        r->import->keypoints = whole_number(item_at(r, shape, 0));
        r->import->keypoint_values = whole_number(item_at(r, shape, 1));
    }
    if (r->import->keypoints < 1 || r->import->keypoint_values < 2 || r->import->keypoint_values > 3)
        return refuse(r, shape, "kpt_shape must be the number of keypoints and 2 or 3, as in [17, 3]", error);
    return CP_OK;
}

static cp_status read_flip_indices(reader *r, cp_error *error)
{
    yaml_node_t *indices = member(r, "flip_idx");
    cp_buffer *members = &r->import->class_members;
    if (!indices || !r->import->keypoints)
        return CP_OK;
    cp_put_open(members, "flip_idx", '[');
    for (size_t i = 0; i < item_count(indices); i++) {
        int index = whole_number(item_at(r, indices, i));
        if (index < 0 || index >= r->import->keypoints || item_count(indices) != (size_t)r->import->keypoints)
            return refuse(r, indices,
                          "flip_idx must give each keypoint the number of its mirror image, from 0", error);
        cp_put_int(members, NULL, index);
    }
    cp_put_close(members, ']');
    return members->failed ? cp_fail_memory(error, r->path) : CP_OK;
}

static yaml_node_t *find_split(reader *r, const char *split)
{
    yaml_node_t *found = NULL;
    for (const char *const *spelling = cp_split_spellings(split); *spelling && !found; spelling++)
        found = member(r, *spelling);
    return found;
}

static cp_status read_split(reader *r, cp_data_yaml *data, cp_error *error)
{
    cp_splits *splits = r->import->splits;
    splits->found = true;
    splits->has_val = find_split(r, "val");
    yaml_node_t *entries = find_split(r, splits->wanted);
    if (!entries)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it has no %s split; add `%s: FOLDER`, or choose another with --split", r->path,
                       splits->wanted, splits->wanted);
    for (size_t i = 0; i < item_count(entries); i++) {
        yaml_node_t *entry = item_at(r, entries, i);
        if (!text_of(entry))
            return refuse(r, entry, "a split must be a folder, a file that lists images, or a list of those",
                          error);
        if (cp_name_add(&data->entries, text_of(entry)) == CP_NO_NAME)
            return cp_fail_memory(error, r->path);
    }
    yaml_node_t *root = member(r, "path");
    if (root && text_of(root))
        data->root = cp_portable_name(text_of(root));
    return CP_OK;
}

static cp_status read_document(reader *r, cp_data_yaml *data, cp_error *error)
{
    yaml_node_t *root = yaml_document_get_root_node(&r->document);
    if (!root || root->type != YAML_MAPPING_NODE)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: not a data.yaml, which has `train:` and `names:`; is this the right file?",
                       r->path);
    CP_TRY(read_split(r, data, error));
    CP_TRY(read_classes(r, error));
    CP_TRY(read_keypoint_shape(r, error));
    return read_flip_indices(r, error);
}

static cp_status explain(const char *path, const yaml_parser_t *parser, bool had_tabs, cp_error *error)
{
    if (!parser->problem)
        return cp_fail_memory(error, path);
    const char *remedy = strstr(parser->problem, "escape") || strstr(parser->problem, "hex")
                             ? "write a path's backslashes as forward slashes"
                         : had_tabs ? "indent with spaces alone, not tabs"
                                    : "mend it there";
    return cp_fail(error, CP_ERROR_DATA, "%s: line %zu, column %zu: broken YAML: %s; %s", path,
                   parser->problem_mark.line + 1, parser->problem_mark.column + 1, parser->problem, remedy);
}

static cp_status parse(reader *r, cp_buffer *text, cp_data_yaml *data, cp_error *error)
{
    bool had_tabs = strchr(cp_buffer_string(text), '\t');

    /* YAML forbids indenting with tabs, which editors put in unasked. */
    for (size_t i = 0; i < text->length; i++)
        if (text->data[i] == '\t')
            text->data[i] = ' ';
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return cp_fail_memory(error, r->path);
    yaml_parser_set_input_string(&parser, (const unsigned char *)cp_buffer_string(text), text->length);
    cp_status status =
        yaml_parser_load(&parser, &r->document) ? CP_OK : explain(r->path, &parser, had_tabs, error);
    yaml_parser_delete(&parser);
    CP_TRY(status);
    status = read_document(r, data, error);
    yaml_document_delete(&r->document);
    return status;
}

cp_status cp_data_yaml_read(const char *path, cp_import *import, cp_data_yaml *data, cp_error *error)
{
    cp_buffer text = {0};
    cp_status status = cp_read_text(path, 4 * CP_MIB, &text, error);
    if (status == CP_OK)
        status = parse(&(reader){.path = path, .import = import}, &text, data, error);
    cp_buffer_free(&text);
    return status;
}

#else

cp_status cp_data_yaml_read(const char *path, cp_import *import, cp_data_yaml *data, cp_error *error)
{
    (void)import, (void)data;
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: a YOLO dataset, and this build lacks libyaml; run `make deps`, and build again",
                   path);
}

#endif
