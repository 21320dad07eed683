#include "formats/export.h"

/* With enough decimals to give back a thousandth of a pixel. */
static void put_point(cp_export *export, const cp_image *image, cp_point point)
{
    int decimals = 4 + cp_ceil(log10(CP_MAX(image->info.width, image->info.height)));
    cp_buffer_printf(&export->text, " %.*f %.*f", decimals, point.x / image->info.width, decimals,
                     point.y / image->info.height);
}

static void count_rings(cp_export *export)
{
    size_t holes = 0;
    for (size_t ring = 0; ring < export->outline.rings; ring++)
        holes += cp_ring_area(&export->outline, ring) < 0;
    export->losses[CP_LOSS_HOLES] += holes > 0;
    export->losses[CP_LOSS_PARTS] += export->outline.rings - holes > 1;
}

/* A line holds one ring, and Ultralytics refuses an image with a point outside it. So any other mask is
 * traced. */
static void find_outline(cp_export *export, const cp_image *image, const cp_annotation *annotation)
{
    cp_polygons *outline = &export->outline;
    cp_polygons_clear(outline);
    if (annotation->shape_kind == CP_SHAPE_NONE) {
        cp_polygons_add_box(outline, cp_annotation_box(annotation));
        export->losses[CP_LOSS_BOXES_AS_POLYGONS]++;
        return;
    }
    if (annotation->shape_kind == CP_SHAPE_POLYGONS) {
        cp_polygons_add_shape(outline, cp_annotation_shape(export->dataset, annotation));
        bool inside = cp_rect_contains(cp_image_canvas(image), cp_box_cover(cp_polygons_bounds(outline)));
        if (inside && outline->rings == 1)
            return;
        export->losses[CP_LOSS_CUT_AT_EDGE] += !inside;
    }
    cp_export_trace(export, annotation);
    count_rings(export);
    cp_polygons_join(outline, 0);
}

static void put_object(cp_export *export, const cp_image *image, const cp_annotation *annotation)
{
    cp_polygons *points = &export->outline;
    if (export->as_polygons) {
        find_outline(export, image, annotation);
        if (!points->count) {
            export->losses[CP_LOSS_EMPTY_MASKS]++;
            return;
        }
        cp_export_compare_box(export, image, annotation, cp_polygons_bounds(points));
    } else {
        cp_box box = cp_annotation_box(annotation);
        cp_polygons_clear(points);
        cp_polygons_add(points, (cp_point){(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2});
        cp_polygons_add(points, (cp_point){box.x2 - box.x1, box.y2 - box.y1});
    }
    cp_buffer_printf(&export->text, "%u", export->class_numbers[annotation->label]);
    for (size_t i = 0; i < points->count; i++)
        put_point(export, image, points->points[i]);
    cp_buffer_text(&export->text, "\n");
    export->written++;
}

cp_status cp_export_yolo(cp_export *export, const cp_image *image, const char *path, cp_error *error)
{
    cp_buffer_cut(&export->text, 0);
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(export->dataset, image, i);
        if (annotation->crowd)
            export->losses[CP_LOSS_CROWDS]++;
        else
            put_object(export, image, annotation);
    }
    return cp_export_save(export, path, error);
}
