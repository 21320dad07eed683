/* How records name their images and categories, and which of the ground truth's those are. An id only means
 * something within one file, so a name that a detection carries comes first. */
#ifndef CP_COCO_REFERENCES_H
#define CP_COCO_REFERENCES_H

#include "coco/truth.h"

typedef struct {
    uint32_t id, name; /* in `texts` */

    /* Once resolved: a number in the truth; or CP_NO_NAME, with what to say before `subject`. */
    uint32_t target;
    const char *fault, *subject;
} cp_reference;

/* The distinct pairs of an id and a name. Start from zeros. */
typedef struct {
    cp_reference *items;
    size_t capacity;
    cp_name_table pairs, texts;
    cp_buffer key;
} cp_references;

/* `name` may be empty. Returns the pair's number, or CP_NO_NAME if memory runs out. */
uint32_t cp_references_add(cp_references *references, const char *id, const char *name);
void cp_references_free(cp_references *references);

/* Warns of names that it had to guess at. False if memory runs out. */
bool cp_resolve_images(cp_references *references, const cp_truth *truth, const char *path,
                       const cp_listener *listener);
void cp_resolve_categories(cp_references *references, const cp_truth *truth);

#endif
