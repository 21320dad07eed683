#include "loader/counts.h"

#include <inttypes.h>

static const struct {
    const char *name;
    size_t offset;
    const char *words;
} fields[] = {
    {"samples", offsetof(cp_counts, samples), NULL},
    {"instances", offsetof(cp_counts, instances), NULL},
    {"box_only", offsetof(cp_counts, box_only), "of those kept only their boxes"},
    {"unseen", offsetof(cp_counts, unseen), "more instances lay outside their samples"},
    {"ignored", offsetof(cp_counts, ignored), "were dropped and became ignore regions"},
    {"erased", offsetof(cp_counts, erased), "were dropped and painted out"},
    {"background", offsetof(cp_counts, background), "were dropped and left as background"},
    {"redrawn", offsetof(cp_counts, redrawn), "attempts were rejected and drawn again"},
    {"replaced", offsetof(cp_counts, replaced), "unreadable images were replaced"},
};

static uint64_t get(const cp_counts *counts, size_t field)
{
    uint64_t value;
    memcpy(&value, (const char *)counts + fields[field].offset, sizeof value);
    return value;
}

static void set(cp_counts *counts, size_t field, uint64_t value)
{
    memcpy((char *)counts + fields[field].offset, &value, sizeof value);
}

void cp_counts_add(cp_counts *total, const cp_counts *more)
{
    for (size_t i = 0; i < CP_COUNT(fields); i++)
        set(total, i, get(total, i) + get(more, i));
}

void cp_put_counts(cp_buffer *out, const char *key, const cp_counts *counts)
{
    cp_put_open(out, key, '{');
    for (size_t i = 0; i < CP_COUNT(fields); i++)
        cp_put_int(out, fields[i].name, (int64_t)get(counts, i));
    cp_put_close(out, '}');
}

cp_counts cp_counts_from_tree(const cJSON *object)
{
    cp_counts counts = {0};
    for (size_t i = 0; i < CP_COUNT(fields); i++) {
        double value = cJSON_GetNumberValue(cp_json_get(object, fields[i].name));
        set(&counts, i, value > 0 && value < 0x1p63 ? (uint64_t)value : 0);
    }
    return counts;
}

void cp_counts_describe(cp_buffer *out, const cp_counts *counts)
{
    cp_buffer_printf(out, "%" PRIu64 " samples with %" PRIu64 " instances", counts->samples,
                     counts->instances);
    for (size_t i = 0; i < CP_COUNT(fields); i++)
        if (fields[i].words && get(counts, i))
            cp_buffer_printf(out, "; %" PRIu64 " %s", get(counts, i), fields[i].words);
}
