#include "image/clahe.h"

#include <math.h>

enum { LEVELS = 256, LINEAR_ONE = 255 * 8, FINE_ONE = 1 << 13, ROOT_BITS = 15, MATRIX_BITS = 12 };

/* The tables of two neighbouring tiles that a pixel lies between, and the weight of the second. */
typedef struct {
    int first, second;
    float weight;
} tile_pair;

struct cp_clahe_scratch {
    uint16_t linear[LEVELS];        /* of an sRGB level, in units of LINEAR_ONE */
    uint16_t roots[LINEAR_ONE + 2]; /* Lab's f(t), in units of 2^ROOT_BITS */
    uint8_t levels[FINE_ONE + 1];   /* the sRGB level of linear light */
    uint8_t tables[CP_MOST_CLAHE_TILES][CP_MOST_CLAHE_TILES][LEVELS];
    tile_pair *columns;
    int32_t *row[3];
};

/* OpenCV's is rounded down, which decides a few entries of the table. */
static float cube_root_below(float value)
{
    double exact = cbrt((double)value);
    return (float)exact > exact ? nextafterf((float)exact, 0) : (float)exact;
}

static void fill_color_tables(cp_clahe_scratch *scratch)
{
    for (int i = 0; i < LEVELS; i++) {
        double level = i / 255.0;
        double light = level <= 0.04045 ? level / 12.92 : pow((level + 0.055) / 1.055, 2.4);
        scratch->linear[i] = (uint16_t)lrint(light * LINEAR_ONE);
    }
    for (size_t i = 0; i < CP_COUNT(scratch->roots); i++) {
        float light = (float)i * (1.0F / LINEAR_ONE);
        float root = light < 216 / 24389.0F ? light * (841 / 108.0F) + 16 / 116.0F : cube_root_below(light);
        scratch->roots[i] = (uint16_t)lrintf(root * (1 << ROOT_BITS));
    }
    for (int i = 0; i <= FINE_ONE; i++) {
        double light = (double)i / FINE_ONE;
        double level = light <= 0.0031308 ? light * 12.92 : 1.055 * pow(light, 1 / 2.4) - 0.055;
        scratch->levels[i] = (uint8_t)lrint(255 * level);
    }
}

cp_clahe_scratch *cp_clahe_carve(cp_carver *carver, size_t widest)
{
    cp_clahe_scratch *scratch;
    tile_pair *columns;
    int32_t *rows;
    CP_CARVE(carver, scratch, 1);
    CP_CARVE(carver, columns, widest);
    CP_CARVE(carver, rows, cp_size_mul(widest, 3));
    if (!scratch)
        return NULL;
    scratch->columns = columns;
    for (size_t c = 0; c < 3; c++)
        scratch->row[c] = rows + c * widest;
    fill_color_tables(scratch);
    return scratch;
}

/* ---- Lab ---- */

static inline int descale(int value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

/* The matrix is sRGB's to XYZ, over the white of D65. No colour of sRGB takes a or b out of a byte. */
static void convert_to_lab(const cp_clahe_scratch *scratch, const cp_picture *picture)
{
    const int grey = 128 << ROOT_BITS, black = (16 * 255 * (1 << ROOT_BITS) + 50) / 100;
    for (int y = 0; y < picture->height; y++) {
        uint8_t *pixel = cp_picture_at(picture, 0, y);
        for (const uint8_t *end = pixel + 3 * (size_t)picture->width; pixel < end; pixel += 3) {
            int r = scratch->linear[pixel[0]], g = scratch->linear[pixel[1]], b = scratch->linear[pixel[2]];
            int fx = scratch->roots[descale(1777 * r + 1541 * g + 778 * b, MATRIX_BITS)];
            int fy = scratch->roots[descale(871 * r + 2929 * g + 296 * b, MATRIX_BITS)];
            int fz = scratch->roots[descale(73 * r + 448 * g + 3575 * b, MATRIX_BITS)];
            pixel[0] = (uint8_t)descale(296 * fy - black, ROOT_BITS);
            pixel[1] = (uint8_t)descale(500 * (fx - fy) + grey, ROOT_BITS);
            pixel[2] = (uint8_t)descale(200 * (fy - fz) + grey, ROOT_BITS);
        }
    }
}

static inline float light_of(float root)
{
    float cube = root * root * root, line = (root - 16 / 116.0F) * (108 / 841.0F);
    return root > 6 / 29.0F ? cube : line;
}

static inline int32_t to_fine(float light)
{
    light = light > 0 ? light : 0;
    light = light < 1 ? light : 1;
    return (int32_t)(light * FINE_ONE + 0.5F); /* NOLINT(bugprone-incorrect-roundings): never negative */
}

/* From the scratch's row of L, a and b. */
static void put_rgb_row(const cp_clahe_scratch *scratch, uint8_t *pixel, int count)
{
    int32_t *first = scratch->row[0], *second = scratch->row[1], *third = scratch->row[2];
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float fy = (float)first[i] * (100 / 255.0F / 116) + 16 / 116.0F;
        float x = light_of(fy + (float)(second[i] - 128) * (1 / 500.0F));
        float y = light_of(fy);
        float z = light_of(fy - (float)(third[i] - 128) * (1 / 200.0F));
        first[i] = to_fine(3.079933F * x - 1.537150F * y - 0.542782F * z);
        second[i] = to_fine(-0.921235F * x + 1.875991F * y + 0.045244F * z);
        third[i] = to_fine(0.052891F * x - 0.204043F * y + 1.151152F * z);
    }
    for (int i = 0; i < count; i++, pixel += 3) {
        pixel[0] = scratch->levels[first[i]];
        pixel[1] = scratch->levels[second[i]];
        pixel[2] = scratch->levels[third[i]];
    }
}

/* ---- Tiles ---- */

static int reflect_101(int position, int side)
{
    if (position < side)
        return position;
    int period = CP_MAX(2 * (side - 1), 1), folded = position % period;
    return folded < side ? folded : period - folded;
}

/* What the limit cuts off the histogram is shared out evenly among its bins. */
static void clip_histogram(int64_t *histogram, int64_t limit)
{
    int64_t excess = 0;
    for (int level = 0; level < LEVELS; level++) {
        excess += CP_MAX(histogram[level] - limit, 0);
        histogram[level] = CP_MIN(histogram[level], limit);
    }
    for (int level = 0; level < LEVELS; level++)
        histogram[level] += excess / LEVELS;
    int64_t rest = excess % LEVELS;
    for (int64_t i = 0; i < rest; i++)
        histogram[i * (LEVELS / rest)]++;
}

static void make_table(const cp_picture *lab, cp_rect tile, float clip_limit, uint8_t *table)
{
    int64_t histogram[LEVELS] = {0}, area = cp_rect_area(tile), sum = 0;
    for (int y = tile.y1; y < tile.y2; y++) {
        const uint8_t *row = cp_picture_at(lab, 0, reflect_101(y, lab->height));
        for (int x = tile.x1; x < tile.x2; x++)
            histogram[row[3 * (size_t)reflect_101(x, lab->width)]]++;
    }
    clip_histogram(histogram, CP_MAX((int64_t)(clip_limit * (double)area / LEVELS), 1));
    float scale = 255.0F / (float)area;
    for (int level = 0; level < LEVELS; level++) {
        sum += histogram[level];
        table[level] = (uint8_t)lrintf(fminf((float)sum * scale, 255));
    }
}

static tile_pair find_tiles(int position, int tile_side, int tiles)
{
    float at = (float)position * (1 / (float)tile_side) - 0.5F;
    int first = cp_floor(at);
    return (tile_pair){
        .first = CP_MAX(first, 0), .second = CP_MIN(first + 1, tiles - 1), .weight = at - (float)first};
}

static inline float blend_tables(const uint8_t (*tables)[LEVELS], tile_pair across, uint8_t level)
{
    return (float)tables[across.first][level] * (1 - across.weight) +
           (float)tables[across.second][level] * across.weight;
}

/* Puts a row's new L, and its a and b, in the scratch's row. */
static void equalize_row(const cp_clahe_scratch *scratch, tile_pair down, const uint8_t *pixel, int count)
{
    for (int x = 0; x < count; x++, pixel += 3) {
        float upper = blend_tables(scratch->tables[down.first], scratch->columns[x], pixel[0]);
        float lower = blend_tables(scratch->tables[down.second], scratch->columns[x], pixel[0]);
        scratch->row[0][x] = (int32_t)lrintf(upper * (1 - down.weight) + lower * down.weight);
        scratch->row[1][x] = pixel[1];
        scratch->row[2][x] = pixel[2];
    }
}

void cp_clahe_apply(cp_clahe_scratch *scratch, cp_clahe clahe, const cp_picture *picture)
{
    /* Unless the tiles divide both sides, OpenCV pads both. */
    int padded = picture->width % clahe.columns || picture->height % clahe.rows;
    int width = picture->width / clahe.columns + padded, height = picture->height / clahe.rows + padded;
    convert_to_lab(scratch, picture);
    for (int row = 0; row < clahe.rows; row++) {
        for (int column = 0; column < clahe.columns; column++) {
            cp_rect tile = cp_rect_shift((cp_rect){.x2 = width, .y2 = height}, column * width, row * height);
            make_table(picture, tile, clahe.clip_limit, scratch->tables[row][column]);
        }
    }
    for (int x = 0; x < picture->width; x++)
        scratch->columns[x] = find_tiles(x, width, clahe.columns);
    for (int y = 0; y < picture->height; y++) {
        uint8_t *row = cp_picture_at(picture, 0, y);
        equalize_row(scratch, find_tiles(y, height, clahe.rows), row, picture->width);
        put_rgb_row(scratch, row, picture->width);
    }
}
