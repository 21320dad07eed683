#include "base/name_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

uint64_t cp_hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    while (*text++);
    return hash;
}

const char *cp_name_text(const cp_name_table *table, uint32_t number)
{
    return table->text.data + table->starts[number];
}

static uint32_t *find_slot(const cp_name_table *table, const char *name)
{
    uint64_t hash = cp_hash_text(CP_HASH_START, name);
    for (size_t i = hash ^ hash >> 32;; i++) {
        uint32_t *slot = &table->slots[i & (table->slot_count - 1)];
        if (!*slot || strcmp(cp_name_text(table, *slot - 1), name) == 0)
            return slot;
    }
}

uint32_t cp_name_find(const cp_name_table *table, const char *name)
{
    return table->count ? *find_slot(table, name) - 1 : CP_NO_NAME;
}

static bool add_slots(cp_name_table *table)
{
    size_t slot_count = CP_MAX(2 * table->slot_count, 64);
    uint32_t *slots = cp_alloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (uint32_t i = 0; i < table->count; i++)
        *find_slot(table, cp_name_text(table, i)) = i + 1;
    return true;
}

uint32_t cp_name_add(cp_name_table *table, const char *name)
{
    if (2 * table->count >= table->slot_count && !add_slots(table))
        return CP_NO_NAME;
    uint32_t *slot = find_slot(table, name);
    if (*slot)
        return *slot - 1;
    size_t start = table->text.length;
    cp_buffer_add(&table->text, name, strlen(name) + 1);
    if (table->text.failed || table->count >= INT32_MAX ||
        !CP_GROW(table->starts, table->capacity, table->count + 1))
        return CP_NO_NAME;
    table->starts[table->count] = start;
    *slot = (uint32_t)++table->count;
    return *slot - 1;
}

void cp_name_table_free(cp_name_table *table)
{
    cp_buffer_free(&table->text);
    free(table->starts);
    free(table->slots);
    *table = (cp_name_table){0};
}
