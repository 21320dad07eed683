/* Guard gaps between the tensors of an arena. It is one allocation, in which neither AddressSanitizer nor
 * compute-sanitizer can see an overrun. */
#include <stdlib.h>

#include "model/selftest/harness.h"

/* Each half is from 0xff81 to 0xffff, which is a NaN as bfloat16, as float16 and as the top of a float. */
uint32_t cd_guard_word(size_t number)
{
    enum { FIRST_NAN = 0xff81, NANS = 127 };
    uint32_t low = FIRST_NAN + (uint32_t)(number % NANS);
    uint32_t high = FIRST_NAN + (uint32_t)(number / NANS % NANS);
    return high << 16 | low;
}

/* In words: where the next buffer starts, or else the arena's end. */
static size_t end_of_gap(const cd_program *program, size_t buffer)
{
    for (size_t next = buffer + 1; next < program->buffer_count; next++)
        if (cd_buffer_is_used(&program->buffers[next]))
            return program->buffers[next].offset / sizeof(uint32_t);
    return program->arena_bytes / sizeof(uint32_t);
}

/* The tensors are filled too, so that what is read before it is written shows as NaN. */
void cd_set_guards(cd_harness *harness, const cd_program *program)
{
    uint32_t *words = cd_harness_alloc(harness, program->arena_bytes, 1);
    if (!words)
        return;
    size_t at = 0;
    for (size_t buffer = 0; buffer < program->buffer_count; buffer++) {
        uint32_t word = cd_guard_word(buffer);
        for (size_t end = end_of_gap(program, buffer); at < end; at++)
            words[at] = word;
    }
    const cd_engine *engine = &harness->engines[CD_TESTED];
    engine->backend->write(engine->device, (float *)engine->arena, (const float *)words, at);
    free(words);
}

/* The node that first writes it. The image is loaded before node 0. */
static size_t node_of(const cd_program *program, size_t buffer)
{
    return program->instructions[program->buffers[buffer].first].node;
}

/* In words: the end of the tensor at this shape, which may be well before that of its buffer. */
static size_t start_of_gap(const cd_engine *engine, const cd_program *program, size_t buffer, cd_shape shape)
{
    const cd_buffer *placed = &program->buffers[buffer];
    size_t bytes;
    if (placed->value == CD_NONE) {
        bool training = program == &engine->training;
        cd_call call = cd_shaped_call(&engine->capacity, node_of(program, buffer), shape, training);
        bytes = call.node->operation->saved_bytes(&call);
    } else {
        bytes = cd_value_bytes(&engine->capacity, placed->value, shape);
    }
    return cp_size_align(placed->offset + bytes, sizeof(uint32_t)) / sizeof(uint32_t);
}

static size_t changed_words(const uint32_t *words, size_t start, size_t end, size_t buffer)
{
    uint32_t word = cd_guard_word(buffer);
    size_t changed = 0;
    for (size_t at = start; at < end; at++)
        changed += words[at] != word;
    return changed;
}

static void report_gap(const cd_harness *harness, const cd_program *program, size_t buffer, size_t changed)
{
    size_t node = node_of(program, buffer);
    char name[128];
    snprintf(name, sizeof name, "words written in the gap after a tensor of %s, node %zu",
             buffer ? harness->graph.nodes[node].operation->name : "the image", node);
    cd_harness_report(harness, name, (double)changed, 0);
}

/* The first gap that has changed is the most telling, since later layers read what was spoilt. */
static void report_first_gap(const cd_harness *harness, const cd_program *program, cd_shape shape,
                             const uint32_t *words)
{
    for (size_t buffer = 0; buffer < program->buffer_count; buffer++) {
        if (!cd_buffer_is_used(&program->buffers[buffer]))
            continue;
        size_t start = start_of_gap(&harness->engines[CD_TESTED], program, buffer, shape);
        size_t changed = changed_words(words, start, end_of_gap(program, buffer), buffer);
        if (changed) {
            report_gap(harness, program, buffer, changed);
            return;
        }
    }
    size_t before_image = changed_words(words, 0, program->buffers[0].offset / sizeof(uint32_t), 0);
    cd_harness_report(harness, "words written outside the tensors", (double)before_image, 0);
}

void cd_check_guards(cd_harness *harness, const cd_program *program, cd_shape shape)
{
    uint32_t *words = cd_harness_alloc(harness, program->arena_bytes, 1);
    if (!words)
        return;
    const cd_engine *engine = &harness->engines[CD_TESTED];
    engine->backend->read(engine->device, (float *)words, (const float *)engine->arena,
                          program->arena_bytes / sizeof *words);
    if (cd_harness_wait(harness, NULL))
        report_first_gap(harness, program, shape, words);
    free(words);
}
