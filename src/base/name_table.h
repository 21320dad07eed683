/* Numbers distinct strings from 0, in the order first seen. Start from zeros. */
#ifndef CP_BASE_NAME_TABLE_H
#define CP_BASE_NAME_TABLE_H

#include "base/buffer.h"

#define CP_NO_NAME UINT32_MAX

typedef struct {
    cp_buffer text;
    size_t *starts;
    size_t count, capacity;
    uint32_t *slots; /* number + 1, or 0 where free */
    size_t slot_count;
} cp_name_table;

/* The name's number, old or new; CP_NO_NAME if memory runs out. */
uint32_t cp_name_add(cp_name_table *table, const char *name);
uint32_t cp_name_find(const cp_name_table *table, const char *name);
const char *cp_name_text(const cp_name_table *table, uint32_t number);

/* Leaves it empty, and ready for use again. */
void cp_name_table_free(cp_name_table *table);

/* FNV-1a; pass the last result as `hash` to chain strings. */
#define CP_HASH_START 0xcbf29ce484222325U
uint64_t cp_hash_text(uint64_t hash, const char *text);

#endif
