/* The records that were skipped or repaired. */
#ifndef CP_COCO_PROBLEMS_H
#define CP_COCO_PROBLEMS_H

#include "base/buffer.h"

typedef enum {
    CP_PROBLEM_BAD_RECORD,
    CP_PROBLEM_DUPLICATE_ID,
    CP_PROBLEM_MISSING_IMAGE,
    CP_PROBLEM_MOVED_IMAGE,
    CP_PROBLEM_BAD_IMAGE,
    CP_PROBLEM_WRONG_SIZE,
    CP_PROBLEM_UNKNOWN_IMAGE,
    CP_PROBLEM_UNKNOWN_CATEGORY,
    CP_PROBLEM_BAD_MASK,
    CP_PROBLEM_FRAGMENT,
    CP_PROBLEM_BAD_BOX,
    CP_PROBLEM_EMPTY_OBJECT,
    CP_PROBLEM_ONLY_CROWDS,
    CP_PROBLEM_UNLISTED_CLASS,
    CP_PROBLEM_BAD_SEG_MAP,
    CP_PROBLEM_BOX_MISMATCH,
    CP_PROBLEM_NOT_PIXELS,
    CP_PROBLEM_BAD_ENCODING,
    CP_PROBLEM_NARROW_RANGE,
    CP_PROBLEM_REPEATED,
    CP_PROBLEM_EMPTY_MASK,
    CP_PROBLEM_RLE_ORDER,
    CP_PROBLEM_BAD_LABEL_FILE,
    CP_PROBLEM_MISSING_LABELS,
    CP_PROBLEM_BAD_KEYPOINTS,
    CP_NOTE_PLACEHOLDER, /* notes are no faults, and have a list of their own */
    CP_NOTE_OTHER_SIZE,
    CP_NOTE_SHARED_FILE,
    CP_NOTE_UNUSED_CHANNELS,
    CP_NOTE_CHOSEN_SOURCE,
    CP_NOTE_BACKGROUND,
    CP_NOTE_BINARY_MASK,
    CP_NOTE_REGION,
    CP_NOTE_SIMILAR_CLASSES,
    CP_PROBLEM_KINDS
} cp_problem_kind;

typedef struct {
    cp_problem_kind kind;
    size_t message; /* within `text` */
} cp_problem;

/* Start from zeros. A failed allocation shows in `text.failed`. */
typedef struct {
    cp_problem *items;
    size_t count, capacity;
    cp_buffer text;
} cp_problems;

const char *cp_problem_name(cp_problem_kind kind);

/* Stores "FILE: WHAT; REMEDY". A `remedy` of NULL is the usual one of the kind. */
void cp_problem_add(cp_problems *problems, cp_problem_kind kind, const char *file, const char *remedy,
                    const char *format, ...) CP_PRINTF(5);

/* For a message that has its file and remedy already. */
void cp_problem_add_whole(cp_problems *problems, cp_problem_kind kind, const char *message);

void cp_problems_append(cp_problems *to, const cp_problems *from);

static inline const char *cp_problem_message(const cp_problems *problems, size_t index)
{
    return problems->text.data + problems->items[index].message;
}

enum { CP_PROBLEM_EXAMPLES = 5 }; /* faults of a kind that get a warning of their own */

size_t cp_problems_of_kind(const cp_problems *problems, cp_problem_kind kind);

/* A few of each kind, and the count of the rest. */
void cp_problems_warn(const cp_problems *problems, cp_warn_fn warn, void *user);

void cp_problems_free(cp_problems *problems);

#endif
