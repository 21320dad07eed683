/* The report's page, from logs that are written by hand. */
#include "../unit/support.h"

#include "cocodet.h"
#include "model/outputs/image_result.h"
#include "model/report/report.h"

static cp_buffer page;

static cd_report report_in(const char *folder)
{
    static const char *const losses[] = {"first", "second"};
    static cd_class classes[] = {{.name = "fig"}, {.name = "<script>&"}};
    static const cd_metadata metadata = {.classes = classes, .class_count = CP_COUNT(classes), .named = true};
    return (cd_report){
        .folder = folder,
        .step_log = "steps",
        .score_log = "scores",
        .memory_log = "memory",
        .loss_names = losses,
        .loss_count = 2,
        .model = "a-model",
        .metadata = &metadata,
        .annotations = "train.json",
        .config = "the default",
        .device = "the cpu",
        .step = 4,
        .steps = 10,
        .images_per_step = 8,
        .largest_sample = {.width = 320, .height = 256},
        .best_score = -1,
        .seconds = 90,
        .planned_bytes = 100 * CP_MIB,
    };
}

static void write_and_read(const cd_report *report)
{
    assert_ok(cd_write_report(report, &error));
    cp_buffer_free(&page);
    assert_ok(cp_read_file(cp_path_join(report->folder, CD_REPORT_FILE).text, CP_MIB, &page, &error));
}

static int occurrences(const char *text)
{
    int count = 0;
    for (const char *at = strstr(page.data, text); at; at = strstr(at + 1, text))
        count++;
    return count;
}

static void the_summary_states_the_run_and_escapes_names(void **folder)
{
    cd_report report = report_in(*folder);
    write_and_read(&report);
    assert_int_equal(occurrences("a-model, after 4 of 10 steps"), 1);
    assert_int_equal(occurrences("8 images at up to 320&times;256, on the cpu"), 1);
    assert_int_equal(occurrences("1.5 minutes"), 1);
    assert_int_equal(occurrences("&#60;script&#62;&#38;"), 1);
    assert_int_equal(occurrences("<script"), 0);
    assert_int_equal(occurrences("best AP"), 0);
    assert_int_equal(occurrences("<svg"), 2);
}

static void a_class_has_the_color_that_predict_draws(void **folder)
{
    cd_report report = report_in(*folder);
    write_and_read(&report);
    for (int label = 0; label < report.metadata->class_count; label++) {
        uint8_t rgb[3];
        cp_class_color(label, rgb);
        char swatch[32];
        snprintf(swatch, sizeof swatch, "background:#%02x%02x%02x", rgb[0], rgb[1], rgb[2]);
        assert_int_equal(occurrences(swatch), 1);
    }
}

static void validation_and_a_gpu_add_charts(void **folder)
{
    write_text(*folder, "scores",
               "{\"step\":4,\"bbox\":[0.5,0.9],\"segm\":[-1,-1],\"counting\":{\"recall\":0.75}}\n");
    write_text(*folder, "memory",
               "{\"step\":4,\"rss_bytes\":52428800,\"peak_rss_bytes\":62914560,\"device_bytes\":20971520}\n");
    cd_report report = report_in(*folder);
    report.val_annotations = "val.json";
    report.best_score = 0.5;
    report.device_bytes = 30 * CP_MIB;
    write_and_read(&report);
    assert_int_equal(occurrences("<svg"), 5);
    assert_int_equal(occurrences("recall 0.750<"), 1);
    assert_int_equal(occurrences("<dt>best AP</dt><dd>0.500<"), 1);
    assert_int_equal(occurrences("box 0.500<"), 1);
    assert_int_equal(occurrences("</i>mask"), 0); /* -1 stands for nothing to score */
    assert_int_equal(occurrences("in use 50<"), 1);
    assert_int_equal(occurrences("peak 60<"), 1);
    assert_int_equal(occurrences("in use 20<"), 1);
    assert_int_equal(occurrences(">planned<"), 2);
}

static void a_curve_says_when_its_points_are_of_fewer_images(void **folder)
{
    cd_report report = report_in(*folder);
    report.val_annotations = "val.json";
    write_text(*folder, "scores", "{\"step\":2,\"images\":50}\n{\"step\":4,\"images\":50}\n");
    write_and_read(&report);
    assert_int_equal(occurrences("some of the images"), 0);
    write_text(*folder, "scores", "{\"step\":2,\"images\":8}\n{\"step\":4,\"images\":50}\n");
    write_and_read(&report);
    assert_int_equal(occurrences("some of the images"), 2);
}

static void a_curve_has_only_the_good_lines_up_to_the_step(void **folder)
{
    write_text(*folder, "steps",
               "{\"step\":1,\"first\":5,\"second\":null}\n"
               "not a line of ours\n"
               "{\"step\":2,\"first\":2.5,\"second\":1}\n"
               "{\"step\":4,\"first\":0,\"second\":0.25}\n"
               "{\"step\":5,\"first\":900,\"second\":900}\n");
    cd_report report = report_in(*folder);
    write_and_read(&report);
    /* The plot runs from x = 48 to 456, and from y = 224 up to 12, which is 5 here. */
    assert_int_equal(occurrences("points=\"150,12 252,118 456,224 \""), 1);
    assert_int_equal(occurrences("points=\"252,182 456,213 \""), 1);
    assert_int_equal(occurrences("second 0.250<"), 1);
}

static void a_long_log_gives_means_of_losses_and_peaks_of_memory(void **folder)
{
    enum { STEPS = 16000 };
    cp_buffer log = {0};
    for (int step = 1; step <= STEPS; step++)
        cp_buffer_printf(&log, "{\"step\":%d,\"first\":%d,\"rss_bytes\":%d}\n", step, step % 2 ? 3 : 1,
                         (step % 2 ? 70 : 10) << 20);
    write_text(*folder, "steps", log.data);
    write_text(*folder, "memory", log.data);
    cp_buffer_free(&log);
    cd_report report = report_in(*folder);
    report.step = STEPS;
    write_and_read(&report);
    assert_int_equal(occurrences("first 2.000<"), 1);
    assert_int_equal(occurrences("in use 70<"), 1);
    assert_int_equal(occurrences("<circle"), 0);
    assert_true(page.length < 10 * CP_KIB);
}

static void a_folder_that_cannot_be_written_is_an_error(void **folder)
{
    cp_path file = write_text(*folder, "a-file", "");
    cd_report report = report_in(file.text);
    assert_fails(cd_write_report(&report, &error), CP_ERROR_IO, "a-file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_summary_states_the_run_and_escapes_names),
        cmocka_unit_test(a_class_has_the_color_that_predict_draws),
        cmocka_unit_test(validation_and_a_gpu_add_charts),
        cmocka_unit_test(a_curve_says_when_its_points_are_of_fewer_images),
        cmocka_unit_test(a_curve_has_only_the_good_lines_up_to_the_step),
        cmocka_unit_test(a_long_log_gives_means_of_losses_and_peaks_of_memory),
        cmocka_unit_test(a_folder_that_cannot_be_written_is_an_error),
    };
    int failed = cmocka_run_group_tests(tests, make_folder, remove_folder);
    cp_buffer_free(&page);
    return failed;
}
