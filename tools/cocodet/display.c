#include "cocodet/display.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "cocodet/profile.h"

static const char *without_prefix(const char *loss)
{
    const char *prefix = strstr(loss, "loss_");
    return prefix ? prefix + strlen("loss_") : loss;
}

typedef struct {
    const char *names[MOST_SHOWN_LOSSES];
    double values[MOST_SHOWN_LOSSES];
    size_t count;
} shown_losses;

/* A cascade's "s0.loss_cls", "s1.loss_cls" and so on are summed as "cls". */
static shown_losses losses_by_kind(const cd_step *step)
{
    shown_losses losses = {0};
    for (size_t i = 0; i < step->loss_count; i++) {
        const char *name = without_prefix(step->loss_names[i]);
        size_t kind = 0;
        while (kind < losses.count && strcmp(losses.names[kind], name) != 0)
            kind++;
        if (kind == MOST_SHOWN_LOSSES)
            continue;
        losses.names[kind] = name;
        losses.values[kind] += step->losses[i];
        losses.count = CP_MAX(losses.count, kind + 1);
    }
    return losses;
}

/* A terminal gets a line that is redrawn, and a log file one every ten seconds. */
static void show_step(display *shown, const cd_step *step)
{
    shown_losses losses = losses_by_kind(step);
    double weight = shown->step.step ? 0.1 : 1;
    double now = cp_seconds();
    shown->step = *step;
    shown->mean_seconds += weight * (step->seconds - shown->mean_seconds);
    for (size_t i = 0; i < losses.count; i++)
        shown->mean_losses[i] += weight * (losses.values[i] - shown->mean_losses[i]);
    bool lasting = step->step == step->steps || !isatty(STDERR_FILENO);
    if (step->step < step->steps && now - shown->last_printed < (lasting ? 10 : 0.2))
        return;
    shown->last_printed = now;
    long left = (long)(shown->mean_seconds * (double)(step->steps - step->step));
    cp_buffer line = {0};
    cp_buffer_printf(&line, "%lld/%lld", (long long)step->step, (long long)step->steps);
    for (size_t i = 0; i < losses.count; i++)
        if (shown->mean_losses[i] != 0) /* a set of boxes has no mask loss */
            cp_buffer_printf(&line, "  %s %.3f", losses.names[i], shown->mean_losses[i]);
    cp_buffer_printf(&line, "  %.2f s/step  %s  %ld:%02ld:%02ld left", shown->mean_seconds,
                     cp_format_size(cp_peak_resident_bytes()).text, left / 3600, left / 60 % 60, left % 60);
    const char *text = cp_buffer_string(&line);
    if (lasting)
        cli_note(shown->call, "%s", text);
    else
        cli_status_line(shown->call, text);
    cp_buffer_free(&line);
}

static void show_scores(display *shown, const cd_scores *scores)
{
    if (scores->images == scores->all_images) {
        format_scores(&shown->scores, scores->bbox, scores->segm, scores->max_detections, scores->details);
        shown->has_scores = true;
    }
    if (!shown->step.step)
        return;
    const cp_counting *counting = &scores->details->counting;
    cp_buffer line = {0};
    cp_buffer_printf(&line, "epoch %lld", (long long)shown->step.epoch);
    if (scores->images < scores->all_images)
        cp_buffer_printf(&line, ", on %zu of %zu images", scores->images, scores->all_images);
    const cp_rotated_scores *rotated = scores->details->rotated;
    if (rotated)
        cp_buffer_printf(&line, ": rotated AP50 %.3f, AP %.3f", rotated->ap50, rotated->ap);
    else
        cp_buffer_printf(&line, ": box AP %.3f", scores->bbox[0]);
    if (scores->segm[0] >= 0)
        cp_buffer_printf(&line, ", mask AP %.3f", scores->segm[0]);
    if (counting->f1 > 0)
        cp_buffer_printf(&line, "; from a score of %g, precision %.3f, recall %.3f, count error %.1f%%",
                         counting->threshold, counting->precision, counting->recall,
                         100 * counting->count_error);
    cli_note(shown->call, "%s", cp_buffer_string(&line));
    cp_buffer_free(&line);
}

bool show_event(void *user, const cd_event *event)
{
    display *shown = user;
    cli_call *call = shown->call;
    if (event->kind == CD_EVENT_NOTE)
        cli_note(call, "%s", event->message);
    if (event->kind == CD_EVENT_WARNING)
        cli_warn(call, event->message);
    if (event->kind == CD_EVENT_PROGRESS)
        call->progress.report(call, event->message, event->done, event->total);
    if (event->kind == CD_EVENT_STEP)
        show_step(shown, event->step);
    if (event->kind == CD_EVENT_SCORES)
        show_scores(shown, event->scores);
    if (event->kind == CD_EVENT_SELF_CHECK)
        shown->self_check = *event->self_check;
    if (event->kind == CD_EVENT_PROFILE)
        put_profile(call, event->profile);
    shown->detections += event->kind == CD_EVENT_DETECTION;
    return !cli_interrupted();
}

static void put_bytes(cp_buffer *json, const char *part, size_t bytes)
{
    char key[32];
    char number[24];
    snprintf(key, sizeof key, "%s_bytes", part);
    snprintf(number, sizeof number, "%zu", bytes); /* a plan that overflows is SIZE_MAX */
    cp_put_raw(json, key, number);
}

void put_plan(cli_call *call, const cd_memory_plan *plan, bool print)
{
    enum { HOST, DEVICE };
    int model = plan->device_bytes ? DEVICE : HOST;
    const struct {
        const char *name;
        size_t bytes;
        int place;
    } parts[] = {
        {.name = "process", .bytes = plan->process_bytes, .place = HOST},
        {.name = "loader", .bytes = plan->loader_bytes, .place = HOST},
        {.name = "weight", .bytes = plan->weight_bytes, .place = model},
        {.name = "optimizer", .bytes = plan->optimizer_bytes, .place = model},
        {.name = "activation", .bytes = plan->activation_bytes, .place = model},
        {.name = "workspace", .bytes = plan->workspace_bytes, .place = model},
        {.name = "validation", .bytes = plan->validation_bytes, .place = HOST},
        {.name = "runtime", .bytes = plan->runtime_bytes, .place = HOST},
        {.name = "planned", .bytes = plan->planned_bytes, .place = HOST},
        {.name = "device_runtime", .bytes = plan->device_runtime_bytes, .place = DEVICE},
        {.name = "device", .bytes = plan->device_bytes, .place = DEVICE},
    };
    for (size_t i = 0; i < CP_COUNT(parts); i++)
        put_bytes(&call->json, parts[i].name, parts[i].bytes);
    cp_put_string(&call->json, "device", plan->device);
    cp_put_string(&call->json, "precision", plan->precision);
    cp_put_string(&call->json, "rung", plan->rung);
    for (int place = HOST; print && place <= model; place++) {
        if (place == DEVICE)
            cli_print(call, "\non %s, in %s:\n", plan->device, plan->precision);
        for (size_t i = 0; i < CP_COUNT(parts); i++)
            if (parts[i].place == place)
                cli_print(call, "%-16s%10s\n", parts[i].name, cp_format_size(parts[i].bytes).text);
    }
}
