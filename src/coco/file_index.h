/* Finds the one path, of many, that a file name from somewhere else stands for. Start from zeros. */
#ifndef CP_COCO_FILE_INDEX_H
#define CP_COCO_FILE_INDEX_H

#include "base/name_table.h"
#include "coco/file_name.h"

/* How two names differ, from least to most. */
typedef enum {
    CP_SAME_PATH,
    CP_SHORTER_PATH, /* one is the end of the other */
    CP_OTHER_FOLDER,
    CP_OTHER_LETTERS,     /* as in cp_name_forms */
    CP_OTHER_PUNCTUATION, /* or another ending of the same format */
    CP_ONE_TAGGED,
    CP_OTHER_FORMAT,
    CP_UNRELATED,
} cp_name_difference;

/* Names, each with the one thing that goes by it. */
typedef struct {
    cp_name_table names;
    uint32_t *owners; /* CP_NO_NAME where there are several */
    size_t capacity;
} cp_owner_table;

/* False if memory runs out, which an `owner` of CP_NO_NAME also stands for. */
bool cp_owner_claim(cp_owner_table *table, const char *name, uint32_t owner);
uint32_t cp_sole_owner(const cp_owner_table *table, const char *name);
void cp_owner_table_free(cp_owner_table *table);

typedef struct {
    cp_name_forms forms;
    uint32_t path;
} cp_indexed_name;

typedef struct {
    cp_name_table paths;
    cp_owner_table ends;    /* of the paths, without their first folders */
    cp_indexed_name *names; /* sorted by family, once the first search needs them */
} cp_file_index;

/* The path's number, old or new; CP_NO_NAME if memory runs out. */
uint32_t cp_file_index_add(cp_file_index *index, const char *path);

typedef struct {
    uint32_t path; /* CP_NO_NAME if there is none, or if several are as near */
    cp_name_difference difference;
} cp_file_match;

/* Call it once all paths are added. False if memory runs out. */
bool cp_file_index_find(cp_file_index *index, const char *name, cp_file_match *match);
void cp_file_index_free(cp_file_index *index);

#endif
