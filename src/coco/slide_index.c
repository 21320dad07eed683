#include "coco/slide_index.h"

#include "base/memory.h"

enum { SMALLEST_CELL = 64, MOST_CELLS = 1 << 18, FEW_LARGE = 64 };

static int span_of(cp_rect reach)
{
    return CP_MAX(cp_rect_width(reach), cp_rect_height(reach));
}

static size_t count_larger(const cp_dataset *dataset, const cp_image *image, int side)
{
    size_t count = 0;
    for (uint32_t i = 0; i < image->count; i++)
        count += span_of(cp_annotation_reach(cp_image_annotation(dataset, image, i))) > side;
    return count;
}

static int choose_cell_side(const cp_dataset *dataset, const cp_image *image)
{
    int side = SMALLEST_CELL;
    while (cp_divide_up(image->info.width, side) * cp_divide_up(image->info.height, side) > MOST_CELLS ||
           count_larger(dataset, image, side) > FEW_LARGE + image->count / 1000)
        side *= 2;
    return side;
}

static size_t cell_count(const cp_slide_index *index)
{
    return (size_t)index->columns * (size_t)index->rows;
}

static int column_at(const cp_slide_index *index, int x)
{
    return CP_CLAMP(x / index->cell_side, 0, index->columns - 1);
}

static int row_at(const cp_slide_index *index, int y)
{
    return CP_CLAMP(y / index->cell_side, 0, index->rows - 1);
}

static size_t list_of(const cp_slide_index *index, const cp_annotation *annotation)
{
    cp_rect reach = cp_annotation_reach(annotation);
    if (span_of(reach) > index->cell_side)
        return cell_count(index);
    return (size_t)row_at(index, reach.y1) * (size_t)index->columns + (size_t)column_at(index, reach.x1);
}

/* NULL if memory runs out. */
static cp_slide_index *make_index(const cp_dataset *dataset, const cp_image *image)
{
    int side = choose_cell_side(dataset, image);
    cp_slide_index grid = {.cell_side = side,
                           .columns = cp_divide_up(image->info.width, side),
                           .rows = cp_divide_up(image->info.height, side)};
    size_t lists = cell_count(&grid) + 1;
    grid.bytes = sizeof grid + (image->count + lists + 1) * sizeof(uint32_t);
    cp_slide_index *index = cp_alloc(grid.bytes, 1);
    if (!index)
        return NULL;
    *index = grid;
    index->starts = index->members + image->count;
    /* A counting sort: each list's end moves back to its start as the list is filled. */
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        index->starts[list_of(index, annotation)]++;
        index->instances += !annotation->crowd;
    }
    for (size_t list = 1; list <= lists; list++)
        index->starts[list] += index->starts[list - 1];
    for (uint32_t i = image->count; i-- > 0;)
        index->members[--index->starts[list_of(index, cp_image_annotation(dataset, image, i))]] = i;
    return index;
}

cp_status cp_index_slides(cp_dataset *dataset, cp_error *error)
{
    for (size_t i = 0; i < dataset->usable_count; i++) {
        cp_image *image = &dataset->images[dataset->usable[i]];
        if (!image->count || !cp_image_is_slide(&image->info))
            continue;
        image->slide_index = make_index(dataset, image);
        if (!image->slide_index)
            return cp_fail_memory(error, "the index of a slide");
    }
    return CP_OK;
}

typedef struct {
    const cp_dataset *dataset;
    const cp_image *image;
    cp_rect window;
    cp_keyed *found;
    size_t count, capacity;
} search;

static void search_lists(search *s, size_t first, size_t last)
{
    const cp_slide_index *index = s->image->slide_index;
    for (uint32_t at = index->starts[first]; at < index->starts[last + 1]; at++) {
        uint32_t number = index->members[at];
        if (!cp_rect_overlaps(s->window,
                              cp_annotation_reach(cp_image_annotation(s->dataset, s->image, number))))
            continue;
        if (s->count < s->capacity)
            s->found[s->count] = (cp_keyed){.index = number};
        s->count++;
    }
}

size_t cp_slide_find(const cp_dataset *dataset, const cp_image *image, cp_rect window, cp_keyed *found,
                     size_t capacity)
{
    const cp_slide_index *index = image->slide_index;
    search s = {.dataset = dataset, .image = image, .window = window, .found = found, .capacity = capacity};
    size_t left = (size_t)column_at(index, window.x1 - index->cell_side);
    size_t right = (size_t)column_at(index, window.x2);
    for (int row = row_at(index, window.y1 - index->cell_side); row <= row_at(index, window.y2); row++) {
        size_t row_start = (size_t)row * (size_t)index->columns;
        search_lists(&s, row_start + left, row_start + right);
    }
    search_lists(&s, cell_count(index), cell_count(index));
    cp_sort_keyed(found, CP_MIN(s.count, capacity));
    return s.count;
}

static size_t count_in_row(const cp_slide_index *index, int row, int left, int columns)
{
    const uint32_t *first = index->starts + (size_t)row * (size_t)index->columns + left;
    return first[columns] - first[0];
}

size_t cp_slide_most_found(const cp_slide_index *index, double side)
{
    /* A search begins a cell before its window, and a window may straddle one more. */
    double cells = ceil(side / index->cell_side) + 2;
    int columns = (int)CP_MIN(cells, index->columns), rows = (int)CP_MIN(cells, index->rows);
    size_t most = 0;
    for (int left = 0; left + columns <= index->columns; left++) {
        size_t count = 0;
        for (int row = 0; row < index->rows; row++) {
            count += count_in_row(index, row, left, columns);
            if (row >= rows)
                count -= count_in_row(index, row - rows, left, columns);
            most = CP_MAX(most, count);
        }
    }
    const uint32_t *large = index->starts + cell_count(index);
    return most + (large[1] - large[0]);
}
