#include "coco/repair.h"
#include "coco/seg_maps.h"
#include "common/inputs.h"
#include "formats/open.h"
#include "offline/survey.h"

static void put_problem(cp_buffer *json, const char *severity, const char *kind, const char *message)
{
    cp_put_open(json, NULL, '{');
    cp_put_string(json, "severity", severity);
    cp_put_string(json, "kind", kind);
    cp_put_string(json, "message", message);
    cp_put_close(json, '}');
}

static void put_problems(cp_buffer *json, const char *severity, const cp_problems *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        put_problem(json, severity, cp_problem_name(problems->items[i].kind),
                    cp_problem_message(problems, i));
}

static void count_kinds(cli_call *call, const cp_problems *problems)
{
    cp_put_open(&call->json, "problem_counts", '{');
    for (cp_problem_kind kind = 0; kind < CP_PROBLEM_KINDS; kind++) {
        size_t count = cp_problems_of_kind(problems, kind);
        if (!count)
            continue;
        cp_put_int(&call->json, cp_problem_name(kind), (int64_t)count);
        cli_print(call, "  %-21s%zu\n", cp_problem_name(kind), count);
    }
    cp_put_close(&call->json, '}');
}

static cp_status report(cli_call *call, const cp_dataset *dataset, cp_warn_fn note, cp_error *error)
{
    int64_t pixels;
    CP_TRY(cp_count_mask_pixels(dataset, cli_int(call, "--threads"), &call->progress, &pixels, error));
    cp_problems_warn(&dataset->problems, cli_warn, call);
    cp_problems_warn(&dataset->notes, note, call);
    cp_put_int(&call->json, "images", (int64_t)dataset->usable_count);
    cp_put_int(&call->json, "instances", (int64_t)dataset->instance_count);
    cp_put_int(&call->json, "crowd", (int64_t)dataset->crowd_count);
    cp_put_int(&call->json, "mask_pixels", pixels);
    cp_put_int(&call->json, "classes", (int64_t)dataset->category_count);
    cli_print(call,
              "usable images  %zu of %zu\ninstances      %zu\ncrowd regions  %zu\nclasses        %zu\nmask "
              "pixels    %lld\nproblems       %zu\n",
              dataset->usable_count, dataset->image_count, dataset->instance_count, dataset->crowd_count,
              dataset->category_count, (long long)pixels, dataset->problems.count);
    count_kinds(call, &dataset->problems);
    cp_put_open(&call->json, "notes", '[');
    put_problems(&call->json, "note", &dataset->notes);
    cp_put_close(&call->json, ']');
    return cp_dataset_require_images(dataset, error);
}

static cp_status check_seg_maps(cli_call *call, const cp_dataset *dataset, cp_problems *bad_maps,
                                cp_error *error)
{
    CP_TRY(cp_seg_maps_check(dataset, cli_int(call, "--threads"), &call->progress, bad_maps, error));
    cli_print(call, "semantic maps  %zu of %zu\n", dataset->usable_count - bad_maps->count,
              dataset->usable_count);
    if (!bad_maps->count)
        return CP_OK;
    if (bad_maps->count == 1)
        return cp_fail(error, CP_ERROR_DATA, "%s", cp_problem_message(bad_maps, 0));
    return cp_fail(error, CP_ERROR_DATA,
                   "%zu semantic maps are unusable, and --json lists them all; for one, %s", bad_maps->count,
                   cp_problem_message(bad_maps, 0));
}

static cp_status fix(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    const char *path = cli_text(call, "--fix");
    CP_TRY(cp_protect_input(path, cli_text(call, "--classes"), error));
    CP_TRY(cp_write_repaired(dataset, path, NULL, &call->progress, error));
    cp_put_string(&call->json, "fixed", path);
    cli_print(call, "wrote %s\n", path);
    if (*dataset->image_folder.text)
        cli_print(call, "its file names are relative to %s\n", dataset->image_folder.text);
    return CP_OK;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_dataset_request request = dataset_request_of(call);
    if (request.seg_classes && !request.seg_maps)
        return cli_wrong_call(call, error, "--seg-classes needs --seg-maps");
    if (request.checking == CP_IMAGES_PROBED)
        request.checking = CP_IMAGES_DECODED;
    cp_problems bad_maps = {0};
    cp_dataset *dataset;
    cp_status status = cp_dataset_load(call->operands[0], &request, &dataset, error);
    if (status == CP_OK)
        status = report(call, dataset, request.note, error);
    if (status == CP_OK && request.seg_maps)
        status = check_seg_maps(call, dataset, &bad_maps, error);
    if (status == CP_OK && cli_given(call, "--fix"))
        status = fix(call, dataset, error);
    cp_put_open(&call->json, "problems", '[');
    if (dataset)
        put_problems(&call->json, "warning", &dataset->problems);
    put_problems(&call->json, "error", &bad_maps);
    if (status != CP_OK && !bad_maps.count)
        put_problem(&call->json, "error", "unusable", error->message);
    cp_put_close(&call->json, ']');
    cp_problems_free(&bad_maps);
    cp_dataset_close(dataset);
    return status;
}

const cli_command check_command = {
    .name = "check",
    .operands = "ANN",
    .summary = "Find what is usable in a dataset, and what is wrong with the rest",
    .details = "Every image is decoded whole and every mask is drawn. A folder of images without labels can "
               "be checked too.",
    .example = "data/train.json",
    .flags = {(const cli_flag[]){{"--fix", FLAG_TEXT, "OUT",
                                  .help = "Write all that is usable, repaired, as a standard COCO file."},
                                 NO_IMAGES_FLAG,
                                 CLASSES_FLAG,
                                 SEG_MAPS_FLAG,
                                 SEG_CLASSES_FLAG,
                                 {0}},
              dataset_flags},
    .run = run,
};
