#include "support.h"

#include <math.h>
#include <unistd.h>

#include "base/json_stream.h"
#include "base/json_tree.h"
#include "base/json_write.h"
#include "base/memory.h"
#include "base/safetensors.h"

static void numbers_read_as_strtod_reads_them(void **state)
{
    (void)state;
    cp_random random = {1};
    for (int i = 0; i < 200000; i++) {
        char text[80];
        double value = cp_random_between(&random, -1, 1) * pow(10, cp_random_int(&random, -6, 9));
        snprintf(text, sizeof text, i % 2 ? "%.*g" : "%.*f", cp_random_int(&random, 1, 24), value);
        cp_json json = {.at = text};
        assert_true(cp_json_number(&json) == strtod(text, NULL));
        assert_ptr_equal(json.at, text + strlen(text));
    }
}

static void written_values_read_back(void **state)
{
    (void)state;
    cp_buffer out = {0}, text = {0};
    cp_put_open(&out, NULL, '[');
    cp_put_int(&out, NULL, INT64_MIN);
    cp_put_fixed(&out, NULL, -0.05);
    cp_put_fixed(&out, NULL, 120);
    cp_put_fixed(&out, NULL, 0);
    cp_put_double(&out, NULL, 0.1 + 0.2);
    cp_put_double(&out, NULL, NAN);
    cp_put_string(&out, NULL, "a\"\\\033\xc3\xa9\xff");
    cp_put_close(&out, ']');
    assert_string_equal(
        out.data,
        "[-9223372036854775808,-0.05,120,0,0.30000000000000004,null,\"a\\\"\\\\\\u001b\xc3\xa9\\u00ff\"]");
    cp_json_string(&(cp_json){.at = "\"\\ud83d\\ude00\\u00e9\\n\\\\\""}, &text);
    assert_string_equal(text.data, "\xf0\x9f\x98\x80\xc3\xa9\n\\");
    cp_buffer_free(&out);
    cp_buffer_free(&text);
}

static void broken_json_is_placed_and_explained(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"{\n  \"a\": [1, 2,]\n}", "line 2, column 14"},
        {"{\"a\": [1, 2,]}", "trailing comma"},
        {"{\"\xc3\xa9\": tru}", "column 7"},
        {"{\"a\": 1} x", "the end of the file"},
        {"[dict(type='Pad')]", "Python"},
        {"[1, // two\n2]", "comments"},
        {"{\"a\": [1", "cut short"},
        {"\xff\xfe{", "UTF-16"},
        {"[NaN]", "finite"},
    };
    for (size_t i = 0; i < CP_COUNT(cases); i++) {
        cJSON *tree;
        assert_fails(cp_json_tree_parse(cases[i][0], strlen(cases[i][0]), "x.json", &tree, &error),
                     CP_ERROR_DATA, cases[i][1]);
    }
    char deep[1000] = {0};
    cJSON *tree;
    assert_fails(cp_json_tree_parse(memset(deep, '[', 999), 999, "x.json", &tree, &error), CP_ERROR_DATA,
                 "nesting");
}

typedef struct {
    size_t index;
    bool more;
    double value;
} list_walk;

static void read_item(cp_json *json, void *context)
{
    list_walk *walk = context;
    walk->more = cp_json_item(json, walk->index);
    if (walk->more)
        walk->value = cp_json_at_number(json) ? cp_json_number(json) : (double)cp_json_skip(json).length;
}

/* The padding moves each kind of value across the edge of the stream's window. */
static void a_stream_loses_nothing_at_the_edge_of_its_window(void **state)
{
    const double expected[] = {-12345.6789e2, 5, 8, 12};
    for (int padding = 262144 - 60; padding < 262144 + 2; padding++) {
        cp_buffer text = {0};
        cp_buffer_printf(&text, "[%*s-12345.6789e2,false,\"a\\\"b\\\\\",{\"k\":[null]}\n,oops]%99s", padding,
                         "", "");
        cp_path path = write_text(*state, "stream.json", text.data);
        cp_json_stream stream;
        list_walk walk = {0};
        assert_ok(cp_json_stream_open(&stream, path.text, &error));
        for (; walk.index < CP_COUNT(expected); walk.index++) {
            assert_ok(cp_json_stream_step(&stream, read_item, &walk, &error));
            assert_true(walk.more && walk.value == expected[walk.index]);
        }
        assert_fails(cp_json_stream_step(&stream, read_item, &walk, &error), CP_ERROR_DATA,
                     "line 2, column 2");
        cp_json_stream_close(&stream);
        cp_buffer_free(&text);
    }
}

static void shuffles_are_even_permutations(void **state)
{
    (void)state;
    for (uint32_t count = 1; count < 300; count += 7) {
        bool seen[300] = {0};
        for (uint32_t i = 0; i < count; i++) {
            uint32_t item = cp_random_permute((cp_random){count}, i, count);
            assert_true(item < count && !seen[item]);
            seen[item] = true;
        }
    }
    int tally[5][5] = {0};
    for (uint64_t seed = 0; seed < 5000; seed++)
        for (uint32_t i = 0; i < 5; i++)
            tally[i][cp_random_permute((cp_random){seed}, i, 5)]++;
    for (int i = 0; i < 25; i++)
        assert_in_range(tally[i / 5][i % 5], 880, 1120); /* four deviations */
}

static void sizes_saturate(void **state)
{
    (void)state;
    cp_carver carver = {0};
    cp_carve(&carver, SIZE_MAX / 2, 3);
    cp_carve(&carver, 1, 1);
    assert_true(carver.used == SIZE_MAX);
    assert_null(cp_alloc(SIZE_MAX / 2, 4));
    assert_null(cp_pages_alloc(SIZE_MAX));
}

static void a_failed_output_leaves_the_old_file(void **state)
{
    cp_path path = write_text(*state, "kept.txt", "old");
    cp_output output;
    assert_ok(cp_output_open(&output, path.text, &error));
    fputs("new", output.file);
    assert_int_equal(cp_output_finish(&output, CP_STOPPED, NULL), CP_STOPPED);
    cp_buffer text = {0};
    assert_ok(cp_read_file(path.text, 100, &text, &error));
    assert_string_equal(text.data, "old");
    assert_false(cp_path_exists(output.partial.text));
    cp_buffer_free(&text);
}

static void an_output_goes_through_a_link(void **state)
{
    cp_path target = write_text(*state, "target.txt", "old"), link = cp_path_join(*state, "link.txt");
    assert_int_equal(symlink(target.text, link.text), 0);
    write_text(*state, "link.txt", "new");
    cp_buffer text = {0};
    assert_ok(cp_read_file(target.text, 100, &text, &error));
    assert_string_equal(text.data, "new");
    cp_buffer_free(&text);
}

static void a_file_over_its_limit_leaves_a_terminated_buffer(void **state)
{
    cp_buffer content = {0}, text = {0};
    cp_buffer_printf(&content, "%100000s", "");
    cp_path path = write_text(*state, "long.txt", content.data);
    assert_fails(cp_read_file(path.text, 70000, &text, &error), CP_ERROR_DATA, "larger than the limit");
    assert_int_equal(text.data[text.length], 0);
    cp_buffer_free(&content);
    cp_buffer_free(&text);
}

static void the_metadata_of_weights_is_no_tensor(void **state)
{
    const char header[] = "{\"__metadata__\":{\"dtype\":\"F32\",\"shape\":[9]}}";
    cp_buffer bytes = {0};
    cp_buffer_add(&bytes, &(uint64_t){strlen(header)}, sizeof(uint64_t));
    cp_buffer_text(&bytes, header);
    cp_path path = cp_path_join(*state, "weights");
    assert_ok(cp_write_file(path.text, &bytes, &error));
    cp_safetensors file;
    assert_ok(cp_safetensors_open(&file, path.text, &error));
    assert_false(cp_safetensors_find(&file, "__metadata__", &(cp_tensor_info){0}));
    cp_safetensors_close(&file);
    cp_buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_read_as_strtod_reads_them),
        cmocka_unit_test(written_values_read_back),
        cmocka_unit_test(broken_json_is_placed_and_explained),
        cmocka_unit_test(a_stream_loses_nothing_at_the_edge_of_its_window),
        cmocka_unit_test(shuffles_are_even_permutations),
        cmocka_unit_test(sizes_saturate),
        cmocka_unit_test(a_failed_output_leaves_the_old_file),
        cmocka_unit_test(an_output_goes_through_a_link),
        cmocka_unit_test(a_file_over_its_limit_leaves_a_terminated_buffer),
        cmocka_unit_test(the_metadata_of_weights_is_no_tensor),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
