#include "formats/export.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/raster.h"

const cp_loss_text cp_loss_texts[CP_LOSS_KINDS] = {
    [CP_LOSS_CROWDS] = {"crowds", "crowd and ignore regions are left out, and so become background"},
    [CP_LOSS_BOXES] = {"boxes", "boxes without a mask are left out"},
    [CP_LOSS_HIDDEN] = {"hidden", "masks that others cover wholly are left out"},
    [CP_LOSS_EMPTY_MASKS] = {"empty_masks", "masks that cover no pixel are left out"},
    [CP_LOSS_OVERLAPS] = {"overlaps", "masks lose the pixels that smaller ones overlap"},
    [CP_LOSS_HOLES] = {"holes", "masks with holes get a cut of no width to each, which other tools may draw"},
    [CP_LOSS_PARTS] = {"parts",
                       "masks in several parts are joined by lines of no width, which other tools may draw"},
    [CP_LOSS_OUTLINES] = {"outlines", "masks become the smallest rotated box around them"},
    [CP_LOSS_CUT_AT_EDGE] = {"cut_at_edge",
                             "polygons that leave their image become the outline of their pixels"},
    [CP_LOSS_BOXES_AS_POLYGONS] = {"boxes_as_polygons",
                                   "boxes without a mask become polygons of four corners"},
    [CP_LOSS_OWN_BOXES] = {"own_boxes", "boxes over a pixel from their mask's become the mask's"},
    [CP_LOSS_CLASSES] = {"classes", "classes are not kept"},
    [CP_LOSS_CLASS_NAMES] = {"class_names", "class names get hyphens for their spaces"},
    [CP_LOSS_OTHER_FIELDS] = {"other_fields",
                              "records lose their other fields, such as keypoints or attributes"},
};

bool cp_export_draw(cp_export *export, const cp_annotation *annotation, cp_rect window, cp_bitmap *bitmap)
{
    if (!CP_GROW(export->words, export->word_capacity,
                 cp_raster_words(cp_rect_width(window), cp_rect_height(window))))
        return false;
    *bitmap = cp_rasterize(cp_annotation_shape(export->dataset, annotation), CP_IDENTITY_MAP, window,
                           export->words);
    return true;
}

void cp_export_trace(cp_export *export, const cp_annotation *annotation)
{
    cp_polygons_clear(&export->outline);
    cp_rect extent = cp_annotation_extent(annotation);
    cp_bitmap bitmap;
    if (cp_rect_empty(extent))
        return;
    if (cp_export_draw(export, annotation, extent, &bitmap))
        cp_polygons_trace(&export->outline, &bitmap);
    else
        export->outline.failed = true;
}

void cp_export_compare_box(cp_export *export, const cp_image *image, const cp_annotation *annotation,
                           cp_box bounds)
{
    cp_box a = cp_annotation_box(annotation), b = cp_box_clip(bounds, cp_box_of_rect(cp_image_canvas(image)));
    double most =
        fmax(fmax(fabs(a.x1 - b.x1), fabs(a.y1 - b.y1)), fmax(fabs(a.x2 - b.x2), fabs(a.y2 - b.y2)));
    export->losses[CP_LOSS_OWN_BOXES] += most > 1;
}

cp_status cp_export_save(cp_export *export, const char *path, cp_error *error)
{
    return export->text.failed || export->outline.failed ? cp_fail_memory(error, path)
                                                         : cp_write_file(path, &export->text, error);
}

void cp_export_free(cp_export *export)
{
    cp_buffer_free(&export->text);
    cp_polygons_free(&export->outline);
    free(export->words);
}
