/* A label file of the format that the first byte picks, beside one small image. What is read from it is
 * written as YOLO, whose masks must be the same. */
#include "support.h"

#include "base/spool.h"
#include "coco/refit.h"
#include "formats/export.h"
#include "formats/open.h"
#include "image/encode.h"

enum { WIDTH = 8, HEIGHT = 5 };

typedef struct {
    const char *format, *source, *file;
    bool names_paths; /* which must not lead the reader out of the folder */
} choice;

static const choice choices[] = {
    {.format = "yolo", .source = "", .file = "labels/a.txt"},
    {.format = "yolo", .source = "data.yaml", .file = "data.yaml", .names_paths = true},
    {.format = "yolo", .source = "listed.yaml", .file = "images/list.txt", .names_paths = true},
    {.format = "dota", .source = "", .file = "labelTxt/a.txt"},
    {.format = "voc", .source = "a.xml", .file = "a.xml"},
    {.format = "labelme", .source = "a.json", .file = "a.json"},
    {.format = "geojson", .source = "a.geojson", .file = "a.geojson"},
    {.format = "labels", .source = "", .file = "masks/a.png"}, /* the input is its pixels */
};

static cp_path folder;

static cp_path place(const char *name)
{
    cp_path path = cp_path_join(folder.text, name);
    REQUIRE(cp_make_folders(cp_path_folder(path.text).text, NULL) == CP_OK);
    return path;
}

static void write_bytes(const char *name, const void *bytes, size_t size)
{
    FILE *file = fopen(place(name).text, "w");
    REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void write_pixels(const char *name, const uint8_t *data, size_t size)
{
    uint8_t pixels[WIDTH * HEIGHT] = {0};
    memcpy(pixels, data, CP_MIN(size, sizeof pixels));
    cp_picture picture = {.pixels = pixels,
                          .width = WIDTH,
                          .height = HEIGHT,
                          .channels = 1,
                          .channel_bytes = 1,
                          .stride = WIDTH};
    REQUIRE(cp_write_png(place(name).text, &picture, NULL) == CP_OK);
}

/* The staging folder's name spares each file its sync. */
static void make_folder(void)
{
    const char yaml[] = "train: images/list.txt\n";
    folder = cp_path_join(cp_temporary_folder(), "fuzz-labels/" CP_STAGING_FOLDER);
    write_pixels("images/a.png", (const uint8_t *)"", 0);
    write_pixels("back/images/a.png", (const uint8_t *)"", 0);
    write_bytes("listed.yaml", yaml, strlen(yaml));
}

static int64_t count_mask_pixels(const cp_dataset *dataset, bool *has_boxes)
{
    int64_t pixels = 0;
    const cp_image *image = &dataset->images[dataset->usable[0]];
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_mask_measure mask;
        REQUIRE(annotation->label < dataset->category_count);
        REQUIRE(cp_rect_contains(cp_image_canvas(image), cp_box_cover(cp_annotation_box(annotation))));
        REQUIRE(cp_shape_measure(cp_annotation_shape(dataset, annotation), cp_annotation_extent(annotation),
                                 &mask));
        *has_boxes |= annotation->shape_kind == CP_SHAPE_NONE;
        pixels += annotation->crowd ? 0 : mask.area;
    }
    return pixels;
}

static void compare_with_yolo(const cp_dataset *dataset)
{
    const cp_image *image = &dataset->images[dataset->usable[0]];
    uint32_t *numbers = calloc(dataset->category_count + 1, sizeof *numbers);
    cp_export export = {.dataset = dataset, .class_numbers = numbers, .as_polygons = true};
    REQUIRE(numbers && cp_export_yolo(&export, image, place("back/labels/a.txt").text, NULL) == CP_OK);
    cp_dataset *back;
    REQUIRE(cp_dataset_load(place("back").text,
                            &(cp_dataset_request){.threads = 1, .checking = CP_IMAGES_PROBED}, &back,
                            NULL) == CP_OK);
    bool has_boxes = false;
    int64_t pixels = count_mask_pixels(dataset, &has_boxes);
    if (!has_boxes && !back->problems.count && image->info.width == WIDTH && image->info.height == HEIGHT)
        REQUIRE(count_mask_pixels(back, &has_boxes) == pixels);
    cp_dataset_close(back);
    cp_export_free(&export);
    free(numbers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    const choice *chosen = &choices[*data++ % CP_COUNT(choices)];
    size--;
    if (chosen->names_paths && (memchr(data, '/', size) || memchr(data, '\\', size) ||
                                memmem(data, size, "..", 2) || memchr(data, 0, size)))
        return 0;
    if (!*folder.text)
        make_folder();
    if (strcmp(chosen->format, "labels") == 0)
        write_pixels(chosen->file, data, size);
    else
        write_bytes(chosen->file, data, size);

    cp_error error = {0};
    cp_dataset *dataset;
    cp_dataset_request request = {
        .threads = 1, .checking = CP_IMAGES_PROBED, .source = {.format = chosen->format}};
    if (succeeded(cp_dataset_load(cp_path_join(folder.text, chosen->source).text, &request, &dataset, &error),
                  &error)) {
        for (size_t i = 0; i < dataset->problems.count; i++)
            check_message(cp_dataset_problem(dataset, i));
        if (dataset->usable_count)
            compare_with_yolo(dataset);
        cp_dataset_close(dataset);
    }
    remove(place(chosen->file).text);
    return 0;
}
