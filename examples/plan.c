/* Before a long run: lists the devices and the models, tests the device, and shows what fits a memory budget.
 *
 *   cc plan.c $(pkg-config --cflags --libs cocodet) -o plan
 *   ./plan annotations.json 2000
 */
#include <cocodet.h>
#include <stdio.h>
#include <stdlib.h>

static bool show_device(void *user, const cd_event *event)
{
    (void)user;
    if (event->kind == CD_EVENT_DEVICE)
        printf("%s: %s, %zu MiB free\n", event->device->device, event->device->name,
               event->device->free_bytes >> 20);
    return true;
}

static bool count_passed(void *count, const cd_event *event)
{
    if (event->kind == CD_EVENT_COMPARISON && event->comparison->passed)
        *(int *)count += 1;
    return true;
}

static cp_status test_convolutions(cp_error *error)
{
    int passed = 0;
    cd_device_test_options options = CD_DEVICE_TEST_OPTIONS_INIT;
    options.only = "conv";
    options.on_event = count_passed;
    options.user = &passed;
    cp_status status = cd_test_device(&options, error);
    printf("%d checks passed\n", passed);
    return status;
}

static void print_rungs(const cd_rung_table *table)
{
    for (int i = 0; i < table->rung_count; i++) {
        const cd_rung_plan *rung = table->rungs[i];
        printf("%c %s: %zu MiB\n", rung->taken ? '*' : ' ', rung->name, rung->planned_bytes >> 20);
    }
    printf("the largest batch is %d\n", table->largest_batch);
}

static cp_status plan(const char *annotations, size_t budget, cp_error *error)
{
    cd_train_options options = CD_TRAIN_OPTIONS_INIT;
    options.annotations = annotations;
    options.memory_budget = budget;
    cd_trainer *trainer;
    cp_status status = cd_trainer_open(&options, &trainer, error);
    if (status != CP_OK)
        return status;
    const cd_rung_table *table;
    status = cd_trainer_rungs(trainer, &table, error);
    if (status == CP_OK) {
        print_rungs(table);
        status = cd_trainer_check_fit(trainer, error);
    }
    cd_trainer_close(trainer);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s ANNOTATIONS BUDGET_IN_MIB\n", argv[0]);
        return 2;
    }
    cd_list_devices(show_device, NULL);
    for (size_t i = 0; cd_model_name(i); i++)
        printf("model: %s\n", cd_model_name(i));
    printf("planning for %s\n", cd_default_model_name());

    cp_error error;
    cp_status status = test_convolutions(&error);
    if (status == CP_OK)
        status = plan(argv[1], strtoul(argv[2], NULL, 10) << 20, &error);
    if (status != CP_OK)
        fprintf(stderr, "error: %s\n", error.message);
    return status != CP_OK;
}
