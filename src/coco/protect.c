#include "coco/protect.h"

/* A map is named as its image is. Maps may lie in subfolders, so an output among them is compared with its
 * own neighbours. */
static cp_status protect_seg_maps(const char *output, const cp_dataset *dataset, cp_error *error)
{
    const char *maps = cp_dataset_text(dataset, dataset->seg_maps);
    cp_path folder = cp_path_folder(output);
    if (!cp_path_within(folder.text, maps))
        folder = cp_path_join("", maps);
    for (size_t i = 0; i < dataset->usable_count; i++) {
        char name[CP_PATH_MAX + 4];
        snprintf(name, sizeof name, "%s.png",
                 cp_path_stem(cp_dataset_image_path(dataset, dataset->usable[i])).text);
        CP_TRY(cp_protect_input(output, cp_path_join(folder.text, name).text, error));
    }
    return CP_OK;
}

cp_status cp_protect_dataset(const char *output, const cp_dataset *dataset, cp_error *error)
{
    if (!output || !cp_path_exists(output))
        return CP_OK;
    CP_TRY(cp_protect_input(output, dataset->path.text, error));
    for (const cp_image *image = dataset->images; image < dataset->images + dataset->image_count; image++)
        if (image->path)
            CP_TRY(cp_protect_input(output, cp_dataset_text(dataset, image->path), error));
    for (uint32_t i = 0; i < dataset->imported.label_files.count; i++)
        CP_TRY(cp_protect_input(output, cp_name_text(&dataset->imported.label_files, i), error));
    return dataset->seg_maps ? protect_seg_maps(output, dataset, error) : CP_OK;
}
