#include "offline/mask_runs.h"

#include "base/memory.h"

/* The columns of a word that change just above row `y`, which may be the one past the last. */
static uint64_t edges_above(const cp_bitmap *bitmap, size_t word, int y)
{
    uint64_t above = y > bitmap->rect.y1 ? cp_bitmap_row(bitmap, y - 1)[word] : 0;
    uint64_t below = y < bitmap->rect.y2 ? cp_bitmap_row(bitmap, y)[word] : 0;
    return above ^ below;
}

/* Lists the edges of a word's 64 columns, column by column, with a counting sort. `ends` gets the end of each
 * column's edges. False if memory runs out. */
static bool list_edges(const cp_bitmap *bitmap, size_t word, cp_edge_list *edges, size_t ends[64])
{
    size_t counts[64] = {0}, total = 0;
    for (int y = bitmap->rect.y1; y <= bitmap->rect.y2; y++)
        for (uint64_t bits = edges_above(bitmap, word, y); bits; bits &= bits - 1)
            counts[__builtin_ctzll(bits)]++;
    for (int column = 0; column < 64; column++) {
        ends[column] = total;
        total += counts[column];
    }
    if (!CP_GROW(edges->rows, edges->capacity, total))
        return false;
    for (int y = bitmap->rect.y1; y <= bitmap->rect.y2; y++)
        for (uint64_t bits = edges_above(bitmap, word, y); bits; bits &= bits - 1)
            edges->rows[ends[__builtin_ctzll(bits)]++] = y;
    return true;
}

void cp_rle_from_edges(cp_rle *rle, const cp_bitmap *bitmap, cp_rect canvas, cp_edge_list *scratch)
{
    cp_rle_begin(rle);
    for (size_t word = 0; word < bitmap->row_words; word++) {
        size_t ends[64], at = 0;
        if (!list_edges(bitmap, word, scratch, ends)) {
            rle->failed = true;
            return;
        }
        for (int column = 0; column < 64; column++) {
            int x = bitmap->rect.x1 + 64 * (int)word + column;
            int64_t column_start = (int64_t)(x - canvas.x1) * cp_rect_height(canvas) - canvas.y1;
            for (; at < ends[column]; at += 2)
                cp_rle_add_run(rle, column_start + scratch->rows[at],
                               scratch->rows[at + 1] - scratch->rows[at]);
        }
    }
    cp_rle_end(rle, cp_rect_area(canvas));
}
