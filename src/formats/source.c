#include "formats/source.h"

cp_status cp_read_source(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    dataset->is_folder = cp_is_folder(dataset->path.text) || cp_starts_like_an_image(dataset->path.text);
    return dataset->is_folder ? cp_draft_read_images(draft, error) : cp_draft_read_file(draft, error);
}
