#include "image/depth.h"

#include "base/memory.h"
#include "image/decoder.h"
#include "image/tone.h"

/* One channel of part of a native row. */
typedef struct {
    int output; /* the first of red, green and blue that shows it */
    const uint8_t *samples;
    size_t step;
    int count;
} channel_row;

/* Returns whether it wants more. */
typedef bool (*row_fn)(void *context, channel_row row);

static int first_output_of(const uint8_t channels[3], int output)
{
    int first = 0;
    while (channels[first] != channels[output])
        first++;
    return first;
}

static bool visit_window(cp_decoder *decoder, const cp_image_info *info, cp_rect window, row_fn visit,
                         void *context)
{
    uint8_t channels[3];
    cp_tone_channels(info, channels);
    for (int y = window.y1; y < window.y2; y++) {
        const uint8_t *pixels = cp_decoder_row(decoder, y);
        if (!pixels)
            return false;
        for (int c = 0; c < 3; c++) {
            if (channels[c] == CP_NO_CHANNEL || first_output_of(channels, c) != c)
                continue;
            channel_row row = {.output = c,
                               .samples = pixels + channels[c] * info->channel_bytes,
                               .step = (size_t)info->channels * info->channel_bytes,
                               .count = cp_rect_width(window)};
            if (!visit(context, row))
                return false;
        }
    }
    return true;
}

static cp_status visit_rows(const char *path, const cp_image_info *info, row_fn visit, void *context,
                            cp_error *error)
{
    enum { GRID_SIDE = 16 };
    bool is_slide = cp_image_is_slide(info);
    int width = is_slide ? info->tile_width : info->width,
        height = is_slide ? info->tile_height : info->height;
    int across = cp_divide_up(info->width, width), down = cp_divide_up(info->height, height);
    int columns = CP_MIN(across, GRID_SIDE), rows = CP_MIN(down, GRID_SIDE);
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(info));
    if (!decoder)
        return cp_fail_memory(error, path);
    cp_status status = CP_OK;
    bool more = true;
    for (int i = 0; i < columns * rows && more && status == CP_OK; i++) {
        int x = (2 * (i % columns) + 1) * across / (2 * columns) * width;
        int y = (2 * (i / columns) + 1) * down / (2 * rows) * height;
        cp_rect window = {x, y, CP_MIN(x + width, info->width), CP_MIN(y + height, info->height)};
        cp_decoder_begin(decoder,
                         &(cp_decode_request){
                             .path = path, .info = info, .reduction = 1, .window = window, .native = true});
        more = visit_window(decoder, info, window, visit, context);
        status = cp_decoder_end(decoder, error);
    }
    cp_decoder_free(decoder);
    return status;
}

/* ---- Significant bits ---- */

/* A sample stands alone if it is over four times as bright as those to its left and right. Such samples are
 * hot pixels if they are rare; an image may also be made of them, as one of dots is. */
typedef struct {
    uint32_t used;     /* the bits of all other samples */
    uint64_t lone[17]; /* by the number of bits that they need */
    uint64_t samples;
} depth_survey;

static bool add_depths(void *context, channel_row row)
{
    depth_survey *survey = context;
    uint32_t left = 0, value = cp_sample_bits(row.samples, 2);
    for (int x = 1; x <= row.count; x++) {
        uint32_t right = x < row.count ? cp_sample_bits(row.samples + (size_t)x * row.step, 2) : 0;
        if (value > 4 * CP_MAX(left, right))
            survey->lone[32 - __builtin_clz(value)]++;
        else
            survey->used |= value;
        left = value;
        value = right;
    }
    survey->samples += (uint64_t)row.count;
    return survey->used >> 14 == 0;
}

cp_status cp_find_significant_bits(const char *path, cp_image_info *info, cp_error *error)
{
    enum { SAMPLES_FOR_A_HOT_ONE = 1000, FEWEST_ALLOWED = 3 /* one pixel of three channels */ };
    depth_survey survey = {0};
    CP_TRY(visit_rows(path, info, add_depths, &survey, error));
    uint64_t allowed = CP_MAX(survey.samples / SAMPLES_FOR_A_HOT_ONE, FEWEST_ALLOWED), hot = 0;
    for (int bits = 16; bits > 0; bits--) {
        hot += survey.lone[bits];
        if (hot > allowed)
            survey.used |= 1u << (bits - 1);
    }
    info->significant_bits = survey.used ? 8 : 16;
    while (survey.used >> info->significant_bits)
        info->significant_bits += 2;
    return CP_OK;
}

/* ---- Percentiles ---- */

/* Samples are ranked by keys that sort as their values do. A first pass counts the keys by their high halves,
 * and for 32-bit samples a second counts the low halves within the few bins that matter. */
enum { BINS = 1 << 16 };
enum { LEAST, BELOW_LOW, ABOVE_LOW, BELOW_HIGH, ABOVE_HIGH, GREATEST, RANKS };

typedef struct {
    int bytes;
    cp_sample_type type;
    bool second_pass;
    uint32_t (*counts)[RANKS][BINS]; /* for each output; the first pass uses those of LEAST */
    uint64_t totals[3];
    uint64_t ranks[3][RANKS]; /* after a pass, within the bin that it found */
    uint32_t keys[3][RANKS];
} rank_search;

#define SIGN_BIT 0x80000000u

static uint32_t key_of(const rank_search *search, uint32_t bits)
{
    uint32_t key = bits << (32 - 8 * search->bytes);
    if (search->type == CP_SAMPLE_FLOAT && key & SIGN_BIT)
        return ~key;
    return search->type == CP_SAMPLE_UNSIGNED ? key : key ^ SIGN_BIT;
}

static double value_of(const rank_search *search, uint32_t key)
{
    if (search->type == CP_SAMPLE_FLOAT && !(key & SIGN_BIT))
        key = ~key;
    else if (search->type != CP_SAMPLE_UNSIGNED)
        key ^= SIGN_BIT;
    return cp_sample_value(key >> (32 - 8 * search->bytes), search->bytes, search->type);
}

static bool count_keys(void *context, channel_row row)
{
    const uint32_t not_finite = 0x7f800000;
    rank_search *search = context;
    for (int x = 0; x < row.count; x++) {
        uint32_t bits = cp_sample_bits(row.samples + (size_t)x * row.step, search->bytes);
        if (search->type == CP_SAMPLE_FLOAT && (bits & not_finite) == not_finite)
            continue;
        uint32_t key = key_of(search, bits);
        if (!search->second_pass) {
            search->counts[row.output][LEAST][key >> 16]++;
            search->totals[row.output]++;
            continue;
        }
        for (int r = 0; r < RANKS; r++)
            if (key >> 16 == search->keys[row.output][r] >> 16)
                search->counts[row.output][r][key & (BINS - 1)]++;
    }
    return true;
}

static uint32_t find_bin(const uint32_t counts[BINS], uint64_t *rank)
{
    uint32_t bin = 0;
    for (; bin < BINS - 1 && *rank >= counts[bin]; bin++)
        *rank -= counts[bin];
    return bin;
}

static double place_of(double percentile, uint64_t total)
{
    return percentile / 100 * (double)(total - 1);
}

static void find_high_halves(rank_search *search, int c, double low, double high)
{
    uint64_t *ranks = search->ranks[c], total = search->totals[c];
    ranks[GREATEST] = total - 1;
    ranks[BELOW_LOW] = (uint64_t)place_of(low, total);
    ranks[BELOW_HIGH] = (uint64_t)place_of(high, total);
    ranks[ABOVE_LOW] = CP_MIN(ranks[BELOW_LOW] + 1, total - 1);
    ranks[ABOVE_HIGH] = CP_MIN(ranks[BELOW_HIGH] + 1, total - 1);
    for (int r = 0; r < RANKS; r++)
        search->keys[c][r] = find_bin(search->counts[c][LEAST], &ranks[r]) << 16;
    memset(search->counts[c][LEAST], 0, sizeof search->counts[c][LEAST]);
}

static float interpolate(const rank_search *search, int c, int below, double percentile)
{
    double place = place_of(percentile, search->totals[c]);
    double from = value_of(search, search->keys[c][below]), to = value_of(search, search->keys[c][below + 1]);
    return (float)(from + (to - from) * (place - floor(place)));
}

static cp_status search_ranks(const char *path, const cp_image_info *info, rank_search *search, double low,
                              double high, cp_error *error)
{
    CP_TRY(visit_rows(path, info, count_keys, search, error));
    for (int c = 0; c < 3; c++)
        if (search->totals[c])
            find_high_halves(search, c, low, high);
    if (search->bytes < 4)
        return CP_OK;
    search->second_pass = true;
    CP_TRY(visit_rows(path, info, count_keys, search, error));
    for (int c = 0; c < 3; c++)
        for (int r = 0; r < RANKS && search->totals[c]; r++)
            search->keys[c][r] |= find_bin(search->counts[c][r], &search->ranks[c][r]);
    return CP_OK;
}

cp_status cp_find_percentiles(const char *path, cp_image_info *info, double low, double high, cp_error *error)
{
    rank_search search = {.bytes = info->channel_bytes, .type = info->sample_type};
    size_t count_bytes = 3 * sizeof *search.counts;
    search.counts = cp_pages_alloc(count_bytes);
    if (!search.counts)
        return cp_fail_memory(error, path);
    cp_status status = search_ranks(path, info, &search, low, high, error);
    cp_pages_free(search.counts, count_bytes);
    CP_TRY(status);
    cp_tone *tone = &info->tone;
    uint8_t channels[3];
    cp_tone_channels(info, channels);
    tone->ranged = true;
    for (int output = 0; output < 3; output++) {
        int c = first_output_of(channels, output);
        if (!search.totals[c])
            continue;
        tone->low[output] = interpolate(&search, c, BELOW_LOW, low);
        tone->high[output] = interpolate(&search, c, BELOW_HIGH, high);
        if (tone->low[output] == tone->high[output]) {
            tone->low[output] = (float)value_of(&search, search.keys[c][LEAST]);
            tone->high[output] = (float)value_of(&search, search.keys[c][GREATEST]);
        }
    }
    return CP_OK;
}
