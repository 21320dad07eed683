#include "model/runtime/host_memory.h"

#include <string.h>

#include "base/memory.h"
#include "coco/slide_index.h"

enum { SMALL_PROGRAM_MIB = 12, OPENING_MIB = 4, MEASURING_STEP_MIB = 64 };

size_t cd_program_bytes(void)
{
    size_t resident = cp_resident_bytes();
    size_t program = resident <= SMALL_PROGRAM_MIB * CP_MIB
                         ? SMALL_PROGRAM_MIB * CP_MIB
                         : cp_size_align(resident, MEASURING_STEP_MIB * CP_MIB);
    return program + OPENING_MIB * CP_MIB;
}

/* The allocator keeps some of the reader's tables, and of the arrays that were outgrown. */
static size_t with_leftovers(size_t bytes)
{
    return bytes + bytes / 4;
}

/* Image paths count as a fixed allowance, since their length depends on the working directory and the plan
 * must not. */
size_t cd_dataset_bytes(const cp_dataset *dataset)
{
    enum { PATH_BYTES = 256 };
    if (!dataset)
        return 0;
    size_t text = dataset->text.length;
    size_t indexes = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_slide_index *index = dataset->images[dataset->usable[i]].slide_index;
        indexes += index ? index->bytes : 0;
        text -= CP_MIN(strlen(cp_dataset_image_path(dataset, dataset->usable[i])), text);
    }
    size_t images = dataset->image_count * (sizeof(cp_image) + sizeof(uint32_t) + PATH_BYTES);
    size_t annotations = dataset->annotation_count * (sizeof(cp_annotation) + sizeof(uint32_t));
    return with_leftovers(text + images + annotations) + indexes;
}

size_t cd_truth_bytes(const cp_truth *truth)
{
    enum { ID_BYTES = 64 };
    size_t objects = truth->objects.count * sizeof(cp_object) + truth->objects.shapes.length;
    return with_leftovers(objects + truth->image_ids.count * (sizeof(cp_truth_image) + ID_BYTES));
}

size_t cd_host_room(size_t budget, int sharers)
{
    return budget ? budget : cp_size_add(cp_resident_bytes(), cp_available_bytes() / (size_t)sharers);
}

cp_status cd_check_fit(size_t planned, size_t room, bool is_budget, const char *remedy, cp_error *error)
{
    if (planned <= room)
        return CP_OK;
    return cp_fail(error, CP_ERROR_MEMORY, "the plan needs %s, and %s is %s; %s",
                   cp_format_need(planned).text, is_budget ? "the memory budget" : "the free memory",
                   cp_format_size(room).text, remedy);
}
