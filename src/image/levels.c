#include "image/levels.h"

#include <math.h>

#include "base/random.h"
#include "image/colors.h"

enum { LEVELS = 256 };

typedef struct {
    uint8_t of[3][LEVELS];
} level_tables;

static void look_up(const cp_picture *picture, const level_tables *tables)
{
    for (int y = 0; y < picture->height; y++) {
        uint8_t *pixel = cp_picture_at(picture, 0, y);
        for (const uint8_t *end = pixel + 3 * (size_t)picture->width; pixel < end; pixel += 3) {
            pixel[0] = tables->of[0][pixel[0]];
            pixel[1] = tables->of[1][pixel[1]];
            pixel[2] = tables->of[2][pixel[2]];
        }
    }
}

/* Makes a channel's table from its histogram, which is empty below `low` and above `high`. It may leave the
 * table as it is, which changes nothing. */
typedef void (*table_fn)(const int64_t *histogram, int low, int high, uint8_t *table);

static void map_by_histograms(const cp_picture *picture, table_fn make_table)
{
    int64_t histograms[3][LEVELS] = {0};
    for (int y = 0; y < picture->height; y++) {
        const uint8_t *pixel = cp_picture_at(picture, 0, y);
        for (const uint8_t *end = pixel + 3 * (size_t)picture->width; pixel < end; pixel += 3) {
            histograms[0][pixel[0]]++;
            histograms[1][pixel[1]]++;
            histograms[2][pixel[2]]++;
        }
    }
    level_tables tables;
    for (int c = 0; c < 3; c++) {
        int low = LEVELS, high = 0;
        for (int level = 0; level < LEVELS; level++) {
            tables.of[c][level] = (uint8_t)level;
            if (histograms[c][level]) {
                low = CP_MIN(low, level);
                high = level;
            }
        }
        if (low < high)
            make_table(histograms[c], low, high, tables.of[c]);
    }
    look_up(picture, &tables);
}

static void make_equalizing_table(const int64_t *histogram, int low, int high, uint8_t *table)
{
    int64_t below_highest = 0;
    for (int level = low; level < high; level++)
        below_highest += histogram[level];
    int64_t step = below_highest / 255, below = 0;
    for (int level = low; step && level <= high; level++) {
        table[level] = (uint8_t)CP_MIN((below + step / 2) / step, 255);
        below += histogram[level];
    }
}

static void make_stretching_table(const int64_t *histogram, int low, int high, uint8_t *table)
{
    (void)histogram;
    double scale = 255.0 / (high - low);
    for (int level = low; level <= high; level++)
        table[level] = cp_level_below(level * scale - low * scale);
}

void cp_equalize(const cp_picture *picture)
{
    map_by_histograms(picture, make_equalizing_table);
}

void cp_auto_contrast(const cp_picture *picture)
{
    map_by_histograms(picture, make_stretching_table);
}

void cp_scale_contrast(const cp_picture *picture, double factor, bool round_mean)
{
    int64_t sum = 0;
    for (int y = 0; y < picture->height; y++) {
        const uint8_t *pixel = cp_picture_at(picture, 0, y);
        for (const uint8_t *end = pixel + 3 * (size_t)picture->width; pixel < end; pixel += 3)
            sum += cp_grey_of(pixel[0], pixel[1], pixel[2]);
    }
    double mean = (double)sum / picture->width / picture->height;
    if (round_mean)
        mean = rint(mean);
    level_tables tables;
    for (int level = 0; level < LEVELS; level++)
        for (int c = 0; c < 3; c++)
            tables.of[c][level] = cp_level_below(level * factor + mean * (1 - factor));
    look_up(picture, &tables);
}

/* ---- Noise ---- */

enum { QUANTILE_BITS = 12, QUANTILES = 1 << QUANTILE_BITS };

/* The noise at evenly spaced quantiles, rounded, so that a draw is one look-up. */
static void find_quantiles(cp_noise noise, int16_t *quantiles)
{
    double spread = fmax(noise.deviation, 1e-6) * sqrt(2);
    int filled = 0;
    for (int shift = -255; filled < QUANTILES; shift++) {
        double share = shift == 255 ? 1 : erfc((noise.mean - (double)(shift + 1) + 1e-4) / spread) / 2;
        while (filled < (int)lrint(share * QUANTILES))
            quantiles[filled++] = (int16_t)(shift + (noise.toward_zero && shift < 0));
    }
}

void cp_add_noise(const cp_picture *picture, cp_noise noise, int left, int top)
{
    int16_t quantiles[QUANTILES];
    find_quantiles(noise, quantiles);
    uint8_t clipped[3 * LEVELS];
    for (int i = 0; i < 3 * LEVELS; i++)
        clipped[i] = (uint8_t)CP_CLAMP(i - LEVELS, 0, 255);
    int step = noise.per_channel ? QUANTILE_BITS : 0;
    for (int y = 0; y < picture->height; y++) {
        cp_random row = cp_random_fork((cp_random){.state = noise.seed}, (uint64_t)top + (uint64_t)y);
        for (int x = 0; x < left; x++)
            cp_random_bits(&row);
        uint8_t *pixel = cp_picture_at(picture, 0, y);
        for (const uint8_t *end = pixel + 3 * (size_t)picture->width; pixel < end; pixel += 3) {
            uint64_t bits = cp_random_bits(&row);
            pixel[0] = clipped[LEVELS + pixel[0] + quantiles[bits % QUANTILES]];
            pixel[1] = clipped[LEVELS + pixel[1] + quantiles[(bits >> step) % QUANTILES]];
            pixel[2] = clipped[LEVELS + pixel[2] + quantiles[(bits >> 2 * step) % QUANTILES]];
        }
    }
}
