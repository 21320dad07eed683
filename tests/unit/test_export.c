/* The lines of YOLO's and DOTA's label files, which a prediction also writes from within a host program. */
#include "support.h"

#include <locale.h>

#include "formats/export.h"

/* Few machines have such a locale installed, so glibc's localedef makes one. */
static void use_decimal_comma(const char *folder)
{
    write_text(folder, "charmap", "CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n");
    write_text(folder, "source",
               "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
    setenv("LOCPATH", folder, 1);
    /* Its status is 1 for the categories that the source leaves out. */
    int status = system("cd \"$LOCPATH\" && localedef --quiet -c -f ./charmap -i ./source ./comma");
    bool is_set = status != -1 && setlocale(LC_NUMERIC, "comma");
    unsetenv("LOCPATH");
    skip_unless(is_set, "localedef cannot make a locale here");
    assert_string_equal(localeconv()->decimal_point, ",");
}

static void lines_have_decimal_points_in_any_locale(void **state)
{
    use_decimal_comma(*state);
    cp_polygons points = {0};
    cp_buffer text = {0};
    cp_polygons_add(&points, (cp_point){2.5, 4});
    cp_put_yolo_line(&text, 3, &points, (cp_size){.width = 10, .height = 8});
    cp_put_dota_line(&text, &points, "small car", false);
    setlocale(LC_NUMERIC, "C");
    assert_string_equal(text.data, "3 0.25000 0.50000\n2.5 4 small-car 0\n");
    cp_polygons_free(&points);
    cp_buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lines_have_decimal_points_in_any_locale)};
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
