#include "image/clahe.h"

#include <math.h>

#include "base/cpu.h"

enum { LEVELS = 256, LINEAR_ONE = 255 * 8, FINE_ONE = 1 << 13, ROOT_BITS = 15, MATRIX_BITS = 12 };

/* The tables of two neighbouring tiles that a pixel lies between, and the weight of the second. */
typedef struct {
    int first, second;
    float weight;
} tile_pair;

/* X, Y and Z over the white of D65, in units of LINEAR_ONE << MATRIX_BITS. */
typedef int32_t xyz __attribute__((vector_size(16)));

typedef void (*blend_row_fn)(const cp_clahe_scratch *scratch, float down, int count);

struct cp_clahe_scratch {
    xyz shares[3][LEVELS];          /* what each level of each channel adds */
    uint16_t roots[LINEAR_ONE + 2]; /* Lab's f(t), in units of 2^ROOT_BITS */
    uint8_t levels[FINE_ONE + 1];   /* the sRGB level of linear light */
    uint8_t tables[CP_MOST_CLAHE_TILES][CP_MOST_CLAHE_TILES][LEVELS];
    tile_pair *columns;
    float *weights; /* of the columns, side by side for vectors */
    uint32_t *row[3];
    blend_row_fn blend_row;
};

/* OpenCV's cube root is rounded down, which decides a few entries of the table. */
static float cube_root_below(float value)
{
    double exact = cbrt((double)value);
    return (float)exact > exact ? nextafterf((float)exact, 0) : (float)exact;
}

static void fill_color_tables(cp_clahe_scratch *scratch)
{
    const xyz primaries[3] = {{1777, 871, 73}, {1541, 2929, 448}, {778, 296, 3575}};
    for (int i = 0; i < LEVELS; i++) {
        double level = i / 255.0;
        double light = level <= 0.04045 ? level / 12.92 : pow((level + 0.055) / 1.055, 2.4);
        for (int c = 0; c < 3; c++)
            scratch->shares[c][i] = primaries[c] * (int32_t)lrint(light * LINEAR_ONE);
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

/* ---- Lab ---- */

static inline int descale(int value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

/* No colour of sRGB takes a or b out of a byte. */
static void convert_to_lab(const cp_clahe_scratch *scratch, const cp_picture *picture)
{
    const int grey = 128 << ROOT_BITS, black = (16 * 255 * (1 << ROOT_BITS) + 50) / 100;
    for (int y = 0; y < picture->height; y++) {
        uint8_t *pixel = cp_picture_at(picture, 0, y);
        for (const uint8_t *end = pixel + 3 * (size_t)picture->width; pixel < end; pixel += 3) {
            xyz sum =
                scratch->shares[0][pixel[0]] + scratch->shares[1][pixel[1]] + scratch->shares[2][pixel[2]];
            xyz light = (sum + (1 << (MATRIX_BITS - 1))) >> MATRIX_BITS;
            int fx = scratch->roots[light[0]], fy = scratch->roots[light[1]], fz = scratch->roots[light[2]];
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

static inline float byte_of(uint32_t bytes, int number)
{
    return (float)(int32_t)(bytes >> 8 * number & 0xff);
}

static inline uint32_t to_fine(float light)
{
    light = light > 0 ? light : 0;
    light = light < 1 ? light : 1;
    float above = light * FINE_ONE + 0.5F;
    return (uint32_t)(int32_t)above;
}

/* Turns the scratch's row from Lab into linear RGB. L is blended from four tiles' levels, a byte each. */
__attribute__((always_inline)) static inline void blend_row(const cp_clahe_scratch *scratch, float down,
                                                            int count)
{
    const float no_fraction = 1 << 23; /* adding it rounds as OpenCV does, and vectorises */
    const float *weights = scratch->weights;
    uint32_t *first = scratch->row[0], *second = scratch->row[1], *third = scratch->row[2];
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float upper = byte_of(first[i], 0) * (1 - weights[i]) + byte_of(first[i], 1) * weights[i];
        float lower = byte_of(first[i], 2) * (1 - weights[i]) + byte_of(first[i], 3) * weights[i];
        float lightness = upper * (1 - down) + lower * down + no_fraction - no_fraction;
        float fy = lightness * (100 / 255.0F / 116) + 16 / 116.0F;
        float x = light_of(fy + (byte_of(second[i], 0) - 128) * (1 / 500.0F));
        float y = light_of(fy);
        float z = light_of(fy - (byte_of(second[i], 1) - 128) * (1 / 200.0F));
        first[i] = to_fine(3.079933F * x - 1.537150F * y - 0.542782F * z);
        second[i] = to_fine(-0.921235F * x + 1.875991F * y + 0.045244F * z);
        third[i] = to_fine(0.052891F * x - 0.204043F * y + 1.151152F * z);
    }
}

static void blend_row_portable(const cp_clahe_scratch *scratch, float down, int count)
{
    blend_row(scratch, down, count);
}

#if CP_HAVE_AVX2
CP_AVX2 static void blend_row_avx2(const cp_clahe_scratch *scratch, float down, int count)
{
    blend_row(scratch, down, count);
}
#endif

static blend_row_fn blend_row_for(unsigned cpu)
{
#if CP_HAVE_AVX2
    if (cpu & CP_CPU_AVX2)
        return blend_row_avx2;
#endif
    (void)cpu;
    return blend_row_portable;
}

static void put_rgb_row(const cp_clahe_scratch *scratch, uint8_t *pixel, int count)
{
    const uint32_t *red = scratch->row[0], *green = scratch->row[1], *blue = scratch->row[2];
    for (int i = 0; i < count; i++, pixel += 3) {
        pixel[0] = scratch->levels[red[i]];
        pixel[1] = scratch->levels[green[i]];
        pixel[2] = scratch->levels[blue[i]];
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
        int x = tile.x1;
        for (int inside = CP_MIN(tile.x2, lab->width); x < inside; x++)
            histogram[row[3 * (size_t)x]]++;
        for (; x < tile.x2; x++)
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

/* Puts the levels of a row's tiles, and its a and b, in the scratch's row. */
static void look_up_row(const cp_clahe_scratch *scratch, tile_pair down, const uint8_t *pixel, int count)
{
    const uint8_t(*upper)[LEVELS] = scratch->tables[down.first],
          (*lower)[LEVELS] = scratch->tables[down.second];
    const tile_pair *columns = scratch->columns;
    uint32_t *levels = scratch->row[0], *colors = scratch->row[1];
    for (int x = 0; x < count; x++, pixel += 3) {
        int left = columns[x].first, right = columns[x].second, level = pixel[0];
        colors[x] = pixel[1] | (uint32_t)pixel[2] << 8;
        levels[x] = upper[left][level] | (uint32_t)upper[right][level] << 8 |
                    (uint32_t)lower[left][level] << 16 | (uint32_t)lower[right][level] << 24;
    }
}

cp_clahe_scratch *cp_clahe_carve(cp_carver *carver, size_t widest, unsigned cpu)
{
    cp_clahe_scratch *scratch;
    tile_pair *columns;
    float *weights;
    uint32_t *rows;
    CP_CARVE(carver, scratch, 1);
    CP_CARVE(carver, columns, widest);
    CP_CARVE(carver, weights, widest);
    CP_CARVE(carver, rows, cp_size_mul(widest, 3));
    if (!scratch)
        return NULL;
    scratch->columns = columns;
    scratch->weights = weights;
    scratch->blend_row = blend_row_for(cpu);
    for (size_t c = 0; c < 3; c++)
        scratch->row[c] = rows + c * widest;
    fill_color_tables(scratch);
    return scratch;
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
    for (int x = 0; x < picture->width; x++) {
        scratch->columns[x] = find_tiles(x, width, clahe.columns);
        scratch->weights[x] = scratch->columns[x].weight;
    }
    for (int y = 0; y < picture->height; y++) {
        uint8_t *row = cp_picture_at(picture, 0, y);
        tile_pair down = find_tiles(y, height, clahe.rows);
        look_up_row(scratch, down, row, picture->width);
        scratch->blend_row(scratch, down.weight, picture->width);
        put_rgb_row(scratch, row, picture->width);
    }
}
