/* Telling how many cores other processes leave free. */
#include "../unit/support.h"

#include <unistd.h>

#include "model/cpu/free_cores.h"

static void only_work_on_the_allowed_cores_counts(void **state)
{
    (void)state;
    char text[] = "cpu  9999 9999 9999 9999 0 0 0 0 0 0\n"
                  "cpu0 5000 0 0 70 0 0 0 0 0 0\n"
                  "cpu1 100 20 3 4000 500 0 0 600 0 0\n"
                  "cpu12 1000 0 0 70 0 0 0 0 0 0\n"
                  "intr 1 2 3\n";
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(1, &cores);
    CPU_SET(12, &cores);
    FILE *stat = fmemopen(text, sizeof text - 1, "r");
    assert_non_null(stat);
    assert_float_equal(cd_busy_seconds(stat, &cores), (1123.0 / (double)sysconf(_SC_CLK_TCK)), 1e-5);
    fclose(stat);
}

static void a_shared_core_is_given_up_and_noise_is_not_heeded(void **state)
{
    (void)state;
    const struct {
        double load;
        int cores, left;
    } cases[] = {{0, 2, 2},  {0.2, 2, 2},   {0.5, 2, 1},    {1, 2, 1},    {7, 2, 1},
                 {-2, 2, 2}, {3.2, 16, 13}, {4.05, 16, 12}, {0.5, 64, 63}};
    for (size_t i = 0; i < CP_COUNT(cases); i++)
        assert_int_equal(cd_cores_left_by(cases[i].load, cases[i].cores), cases[i].left);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_work_on_the_allowed_cores_counts),
        cmocka_unit_test(a_shared_core_is_given_up_and_noise_is_not_heeded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
