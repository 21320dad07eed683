#include "base/json_tree.h"

#include <errno.h>
#include <pthread.h>

#include "base/json_cursor.h"
#include "base/numbers.h"
#include "base/text.h"

/* Every cJSON parse writes that library's global error record. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

cp_status cp_json_tree_parse(const char *text, size_t length, const char *name, cJSON **tree, cp_error *error)
{
    /* cJSON accepts trailing text and cannot say what is wrong, so the cursor checks first. */
    cp_json json;
    CP_TRY(cp_json_begin(&json, text, length, name, error));
    cp_span value = cp_json_skip(&json);
    cp_json_finish(&json, text + length);
    if (!json.fault_at) {
        const char *stopped_at = value.start;
        pthread_mutex_lock(&parser_lock);
        errno = 0; /* cJSON has no other way to tell a failed allocation */
        *tree = cJSON_ParseWithLengthOpts(value.start, value.length, &stopped_at, false);
        bool out_of_memory = errno == ENOMEM;
        pthread_mutex_unlock(&parser_lock);
        if (*tree)
            return CP_OK;
        if (out_of_memory)
            return cp_fail_memory(error, name);
        json = (cp_json){.fault_at = stopped_at, .expected = "a finite number or a valid string"};
    }
    return cp_json_explain(&json, text, text + length, (cp_text_position){1, 1}, name, error);
}

cp_status cp_json_tree_read(const char *path, cJSON **tree, cp_error *error)
{
    cp_buffer text = {0};
    cp_status status = cp_read_text(path, 4 * CP_MIB, &text, error);
    if (status == CP_OK)
        status = cp_json_tree_parse(cp_buffer_string(&text), text.length, path, tree, error);
    cp_buffer_free(&text);
    return status;
}

const cJSON *cp_json_get(const cJSON *object, const char *key)
{
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(member) ? NULL : member;
}

void cp_put_tree(cp_buffer *out, const cJSON *tree)
{
    char *text = cJSON_PrintUnformatted(tree);
    out->failed |= !text;
    cp_buffer_text(out, text ? text : "");
    cJSON_free(text);
}
