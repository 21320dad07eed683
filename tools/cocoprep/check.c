#include "common/inputs.h"
#include "offline/survey.h"

static void put_problem(cp_buffer *json, const char *severity, const char *kind, const char *message)
{
    cp_put_open(json, NULL, '{');
    cp_put_string(json, "severity", severity);
    cp_put_string(json, "kind", kind);
    cp_put_string(json, "message", message);
    cp_put_close(json, '}');
}

static cp_status report(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    int64_t pixels;
    CP_TRY(cp_count_mask_pixels(dataset, cli_int(call, "--threads"), &call->progress, &pixels, error));
    cp_problems_warn(&dataset->problems, cli_warn, call);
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
    return cp_dataset_require_images(dataset, error);
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_dataset_request request = {cli_text(call, "--images"), cli_int(call, "--threads"),
                                  cli_given(call, "--no-images") ? CP_IMAGES_UNSEEN : CP_IMAGES_DECODED,
                                  &call->progress};
    cp_dataset *dataset;
    cp_status status = cp_dataset_load(call->operands[0], &request, &dataset, error);
    if (status == CP_OK)
        status = report(call, dataset, error);
    cp_put_open(&call->json, "problems", '[');
    for (size_t i = 0; dataset && i < dataset->problems.count; i++)
        put_problem(&call->json, "warning", cp_problem_name(dataset->problems.items[i].kind),
                    cp_dataset_problem(dataset, i));
    if (status != CP_OK)
        put_problem(&call->json, "error", "unusable", error->message);
    cp_put_close(&call->json, ']');
    cp_dataset_close(dataset);
    return status;
}

const cli_command check_command = {
    .name = "check",
    .operands = "ANN",
    .summary = "Find what is usable in a dataset, and what is wrong with the rest",
    .details =
        "Every image is decoded whole and every mask is drawn. ANN is a COCO file, or a folder of images.",
    .example = "data/train.json",
    .flags = {(const cli_flag[]){NO_IMAGES_FLAG, {0}}, dataset_flags},
    .run = run,
};
