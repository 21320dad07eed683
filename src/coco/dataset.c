#include "coco/dataset.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "coco/refit.h"

void cp_dataset_close(cp_dataset *dataset)
{
    if (!dataset)
        return;
    cp_buffer_free(&dataset->text);
    cp_buffer_free(&dataset->other_members);
    cp_problems_free(&dataset->problems);
    cp_problems_free(&dataset->notes);
    if (dataset->imported.extracting_process == getpid())
        cp_remove_tree(dataset->imported.extracted.text, NULL);
    cp_name_table_free(&dataset->imported.label_files);
    cp_spool_free(&dataset->imported.records);
    free(dataset->imported.places);
    free(dataset->verified);
    for (size_t i = 0; i < dataset->image_count; i++)
        free(dataset->images[i].slide_index);
    cp_keypoint_table_free(&dataset->keypoints);
    free(dataset->images);
    free(dataset->annotations);
    free(dataset->categories);
    free(dataset->file_categories);
    free(dataset->usable);
    free(dataset->grouped);
    free(dataset);
}

cp_shape cp_annotation_shape(const cp_dataset *dataset, const cp_annotation *annotation)
{
    const char *id = cp_dataset_text(dataset, annotation->id);
    return (cp_shape){annotation->shape_kind, (const uint8_t *)id + strlen(id) + 1};
}

cp_map cp_image_label_map(const cp_dataset *dataset, const cp_image *image)
{
    if (!image->stated_width || dataset->reading.wrong_size != CP_WRONG_SIZE_SCALE)
        return CP_IDENTITY_MAP;
    return (cp_map){{(double)image->info.width / image->stated_width, 0},
                    {(double)image->info.height / image->stated_height, 0}};
}

bool cp_image_takes_shape(const cp_image *image, cp_shape shape)
{
    return !cp_shape_misfits(shape, image->info.width, image->info.height) ||
           !cp_shape_misfits(shape, image->stated_width, image->stated_height);
}

size_t cp_dataset_image_count(const cp_dataset *dataset)
{
    return dataset->usable_count;
}

size_t cp_dataset_class_count(const cp_dataset *dataset)
{
    return dataset->category_count;
}

const char *cp_dataset_class_name(const cp_dataset *dataset, size_t label)
{
    return label < dataset->category_count ? cp_dataset_text(dataset, dataset->categories[label].name) : NULL;
}

const char *cp_dataset_class_id(const cp_dataset *dataset, size_t label)
{
    return label < dataset->category_count ? cp_dataset_text(dataset, dataset->categories[label].id) : NULL;
}

size_t cp_dataset_class_position(const cp_dataset *dataset, size_t label)
{
    return label < dataset->category_count ? dataset->categories[label].record.offset : SIZE_MAX;
}

bool cp_dataset_image_size(const cp_dataset *dataset, size_t image_index, int *width, int *height)
{
    if (image_index >= dataset->image_count)
        return false;
    *width = dataset->images[image_index].info.width;
    *height = dataset->images[image_index].info.height;
    return true;
}

const char *cp_dataset_image_id(const cp_dataset *dataset, size_t image_index)
{
    return image_index < dataset->image_count ? cp_dataset_text(dataset, dataset->images[image_index].id)
                                              : NULL;
}

const char *cp_dataset_image_path(const cp_dataset *dataset, size_t image_index)
{
    return image_index < dataset->image_count ? cp_dataset_text(dataset, dataset->images[image_index].path)
                                              : NULL;
}

const char *cp_dataset_annotation_id(const cp_dataset *dataset, size_t annotation_index)
{
    if (annotation_index >= dataset->annotation_count)
        return NULL;
    return cp_dataset_text(dataset, dataset->annotations[annotation_index].id);
}

const char *cp_dataset_note(const cp_dataset *dataset, size_t index)
{
    return index < dataset->notes.count ? cp_problem_message(&dataset->notes, index) : NULL;
}

const char *cp_dataset_problem(const cp_dataset *dataset, size_t index)
{
    return index < dataset->problems.count ? cp_problem_message(&dataset->problems, index) : NULL;
}
