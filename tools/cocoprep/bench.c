#include <time.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "common/inputs.h"

/* Takes whole batches until there are at least `wanted` samples. */
static cp_status stream(cli_call *call, cp_loader *loader, const char *what, size_t wanted, size_t *taken,
                        cp_error *error)
{
    for (*taken = 0; *taken < wanted;) {
        const cp_batch *batch;
        CP_TRY(cp_loader_next(loader, &batch, error));
        *taken += (size_t)batch->size;
        cp_loader_release(loader, batch);
        CP_TRY(cp_progress_report(&call->progress, what, *taken, wanted, error));
    }
    return CP_OK;
}

static void report_plan(cli_call *call, const cp_memory_plan *plan)
{
    cli_print(call, "planned %s: process %s, %d batch buffers %s, %d threads %s, cache %s\n",
              cp_format_size(plan->planned_bytes).text, cp_format_size(plan->process_bytes).text,
              plan->prefetch, cp_format_size(plan->batch_bytes).text, plan->threads,
              cp_format_size(plan->worker_bytes).text, cp_format_size(plan->cache_bytes).text);
    cp_buffer_printf(&call->json,
                     "\"planned_bytes\":%zu,\"process_bytes\":%zu,\"batch_bytes\":%zu,\"worker_bytes\":%zu,"
                     "\"cache_bytes\":%zu,\"threads\":%d,\"prefetch\":%d",
                     plan->planned_bytes, plan->process_bytes, plan->batch_bytes, plan->worker_bytes,
                     plan->cache_bytes, plan->threads, plan->prefetch);
}

static cp_status measure(cli_call *call, const cp_dataset *dataset, cp_loader *loader, cp_error *error)
{
    (void)dataset;
    report_plan(call, cp_loader_plan(loader));
    size_t samples,
        every_buffer = (size_t)cp_loader_plan(loader)->prefetch * (size_t)cli_int(call, "--batch-size");
    CP_TRY(stream(call, loader, "warming up", CP_MAX(every_buffer, (size_t)cli_int(call, "--warm-up")),
                  &samples, error));
    /* Batches that were made ahead would count without their time, so this discards them. */
    CP_TRY(cp_loader_restore(loader, cp_loader_state(loader), error));
    double start = cp_seconds();
    clock_t cpu_start = clock();
    CP_TRY(stream(call, loader, "streaming", (size_t)cli_int(call, "--samples"), &samples, error));
    double seconds = cp_seconds() - start;
    double cpu_seconds = (double)(clock() - cpu_start + 1) / CLOCKS_PER_SEC;
    size_t peak = cp_peak_resident_bytes();
    cli_print(call, "%.1f samples a second, at a peak of %s\n", (double)samples / seconds,
              cp_format_size(peak).text);
    cp_put_fixed(&call->json, "samples_per_second", (double)samples / seconds);
    cp_put_fixed(&call->json, "samples_per_cpu_second", (double)samples / cpu_seconds);
    cp_put_int(&call->json, "samples", (int64_t)samples);
    cp_put_int(&call->json, "peak_rss_bytes", (int64_t)peak);
    report_counts(call, cp_loader_counts(loader));
    return CP_OK;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_loader_options options = loader_options_of(call);
    return with_loader(call, &options, measure, error);
}

const cli_command bench_command = {
    .name = "bench",
    .operands = "ANN",
    .summary = "Stream batches, and report the speed and the memory",
    .details = "Start-up is left out of the time.",
    .example = "data/train.json --config configs/crop-and-limit.json --samples 1000 --mask-stride 4",
    .flags = {(const cli_flag[]){
                  {"--samples", FLAG_INT, "N", "Time N samples.", "1000", .min = 1},
                  {"--warm-up", FLAG_INT, "N",
                   "Take N samples before the clock starts. A whole epoch of them fills the cache.",
                   .fallback = "0"},
                  {0}},
              loader_flags, batch_flags, label_flags, dataset_flags},
    .run = run,
    .stops_promptly = true,
};
