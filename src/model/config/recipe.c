#include "model/config/recipe.h"

#include "base/json_write.h"
#include "loader/epoch.h"
#include "model/config/dataset_statistics.h"
#include "model/config/recipe_overlay.h"
#include "model/predict/predictor.h"

/* Sizes of objects, in pixels as the network sees them. */
enum { GOOD_SMALL = 16, LEAST_TYPICAL = 24, GOOD_TYPICAL = 44, AMPLE_TYPICAL = 72, MOST_LARGE = 320 };
enum { SMALLEST_CROP = 256, LARGEST_CROP = 640, OBJECTS_IN_A_CROP = 5, MOST_SCALE = 4 };
enum { PASSES = 10, FEWEST_STEPS = 2500, MOST_STEPS = 200000, AMPLE_EPOCH = 16 };
enum { FEWEST_LARGE_STEPS = 100 };

static const double jitters[] = {0.75, 0.87, 1, 1.15, 1.33};

typedef struct {
    cd_dataset_statistics statistics;
    double scale;
    cd_shape crop;
    int tile_side, tile_overlap, repeat;
    int64_t steps; /* 0 if the run is timed, or counts epochs */
} choices;

/* ---- The rules ---- */

/* Enlarges until masks have enough cells, and shrinks objects whose further pixels would only cost time. */
static double choose_scale(const cd_dataset_statistics *statistics)
{
    double needed = fmax(GOOD_TYPICAL / statistics->typical, GOOD_SMALL / statistics->small),
           scale = fmax(needed, fmin(AMPLE_TYPICAL / statistics->typical, 1));
    scale = fmin(scale, fmax(MOST_LARGE / statistics->large, LEAST_TYPICAL / statistics->typical));
    /* Round figures, about half an octave apart: 1, 1.5, 2, 3, 4. */
    double octave = exp2(floor(log2(scale))), within = scale / octave;
    scale = octave * (within < 1.25 ? 1 : within < 1.75 ? 1.5 : 2);
    double room =
        (CP_MAX_SIDE - CD_LARGEST_STRIDE) / (jitters[CP_COUNT(jitters) - 1] * statistics->longest_side);
    return CP_CLAMP(scale, 1.0 / 128, fmin(MOST_SCALE, floor(room * 8) / 8));
}

/* Small crops make more steps of the time. They must still hold a large object, and a few typical ones. */
static cd_shape choose_crop(const cd_dataset_statistics *statistics, double scale)
{
    double wanted = scale * fmax(3 * statistics->large, sqrt(OBJECTS_IN_A_CROP * statistics->room)),
           side = CP_CLAMP(wanted, SMALLEST_CROP, LARGEST_CROP);
    return cd_padded_shape(1, cp_ceil(fmin(side, scale * statistics->height)),
                           cp_ceil(fmin(side, scale * statistics->width)));
}

int64_t cd_steps_of_equal_work(int64_t steps, int usual_batch_size, int batch_size)
{
    if (!usual_batch_size || batch_size <= usual_batch_size)
        return steps;
    return CP_MAX((steps * usual_batch_size + batch_size - 1) / batch_size, FEWEST_LARGE_STEPS);
}

static int planned_batch(cd_recipe_terms terms)
{
    return terms.usual_batch_size ? terms.usual_batch_size : terms.batch_size;
}

static int64_t choose_steps(const choices *c, cd_recipe_terms terms)
{
    const cd_train_options *options = terms.options;
    if (options->steps || options->epochs || options->minutes > 0)
        return options->steps;
    double in_a_step = (double)planned_batch(terms) * terms.ranks * c->crop.height * c->crop.width,
           steps = PASSES * c->statistics.pixels * c->scale * c->scale / in_a_step;
    int64_t rounded = 100 * (int64_t)ceil(CP_CLAMP(steps, FEWEST_STEPS, MOST_STEPS) / 100);
    return cd_steps_of_equal_work(rounded, terms.usual_batch_size, terms.batch_size);
}

/* An epoch's last batch may be short. With a few large images that would be every other batch, or all. */
static int choose_repeat(size_t images, cd_recipe_terms terms)
{
    size_t in_a_step = (size_t)planned_batch(terms) * (size_t)terms.ranks, repeat = 1;
    while (!terms.options->epochs && images * repeat % in_a_step && images * repeat < AMPLE_EPOCH * in_a_step)
        repeat++;
    return (int)CP_MIN(repeat, CP_MOST_REPEATS);
}

static void choose(choices *c, size_t images, cd_recipe_terms terms)
{
    c->repeat = choose_repeat(images, terms);
    c->scale = choose_scale(&c->statistics);
    c->crop = choose_crop(&c->statistics, c->scale);
    c->tile_side = cd_tile_side_for_crops(c->crop.width, c->crop.height);
    c->tile_overlap = cp_ceil(CP_CLAMP(1.5 * c->scale * c->statistics.large, 64, c->tile_side / 4.0));
    c->steps = choose_steps(c, terms);
}

int64_t cd_most_image_pixels(const cp_dataset *dataset)
{
    int64_t most = 0;
    for (size_t i = 0; i < dataset->usable_count; i++)
        most = CP_MAX(most, cp_rect_area(cp_image_canvas(&dataset->images[dataset->usable[i]])));
    return most;
}

/* ---- The text ---- */

/* Through the JSON writer, since printf follows the locale. */
static void put_decimal(cp_buffer *out, const char *before, double value, const char *after)
{
    cp_buffer number = {0};
    cp_put_double(&number, NULL, value);
    cp_buffer_printf(out, "%s%s%s", before, cp_buffer_string(&number), after);
    out->failed |= number.failed;
    cp_buffer_free(&number);
}

static void put_resize(cp_buffer *out, const choices *c, double jitter)
{
    int side = cp_ceil(jitter * c->scale * c->statistics.fitted_side);
    if (side)
        cp_buffer_printf(out, "{\"type\": \"Resize\", \"scale\": [%d, %d], \"keep_ratio\": true}", side,
                         side);
    else
        put_decimal(out, "{\"type\": \"Resize\", \"scale_factor\": ", round(1e4 * jitter * c->scale) / 1e4,
                    "}");
}

static void put_pipelines(cp_buffer *out, const choices *c)
{
    cp_buffer_text(out, "  \"pipeline\": [\n    {\"type\": \"RandomChoice\", \"transforms\": [");
    for (size_t i = 0; i < CP_COUNT(jitters); i++) {
        cp_buffer_text(out, i ? ",\n      " : "\n      ");
        put_resize(out, c, jitters[i]);
    }
    /* Most empty crops are drawn again, so that sparse images teach as much as dense ones. */
    cp_buffer_text(out, "]},\n    {\"type\": \"RandomChoice\", \"prob\": [0.75, 0.25], \"transforms\": [");
    for (int empty = 0; empty < 2; empty++)
        cp_buffer_printf(out,
                         "\n      {\"type\": \"RandomCrop\", \"crop_size\": [%d, %d], \"recompute_bbox\": "
                         "true, \"allow_negative_crop\": %s",
                         c->crop.width, c->crop.height, empty ? "true}]}," : "false},");
    cp_buffer_printf(
        out,
        "\n    {\"type\": \"FilterAnnotations\", \"min_gt_bbox_wh\": [2, 2], \"keep_empty\": false},\n"
        "    {\"type\": \"RandomFlip\", %s},\n"
        "    {\"type\": \"Pad\", \"size\": [%d, %d], \"pad_val\": 114}\n  ],\n  \"val_pipeline\": [",
        c->statistics.any_way_up
            ? "\"prob\": 0.75, \"direction\": [\"horizontal\", \"vertical\", \"diagonal\"]"
            : "\"prob\": 0.5",
        c->crop.width, c->crop.height);
    put_resize(out, c, 1);
    cp_buffer_text(out, ", {\"type\": \"ResizeToMultiple\", \"size_divisor\": 32}],\n");
}

static void put_schedule(cp_buffer *out, const choices *c, cd_recipe_terms terms)
{
    const cd_train_options *options = terms.options;
    if (options->learning_rate == 0)
        cp_buffer_text(out,
                       "  \"optimizer\": {\"type\": \"AdamW\", \"lr\": 0.001, \"base_batch_size\": 4},\n");
    else
        put_decimal(out, "  \"optimizer\": {\"type\": \"AdamW\", \"lr\": ", fmax(options->learning_rate, 0),
                    "},\n");
    cp_buffer_text(out, "  \"schedule\": {");
    if (options->minutes > 0)
        put_decimal(out, "\"minutes\": ", options->minutes, ", ");
    if (c->steps)
        cp_buffer_printf(out, "\"steps\": %lld, ", (long long)c->steps);
    else if (options->epochs)
        cp_buffer_printf(out, "\"epochs\": %d, ", options->epochs);
    cp_buffer_printf(out, "\"batch_size\": %d, ", terms.batch_size);
    cp_buffer_text(out, "\"ema\": true, ");
    if (c->steps && options->minutes <= 0)
        put_decimal(out, "\"ema_momentum\": ", cd_default_ema_momentum(c->steps), ", ");
    cp_buffer_text(out, "\"freeze_norms_from\": 0.6},\n");
}

static void note_choices(cd_events *events, const choices *c, cd_recipe_terms terms)
{
    const cd_dataset_statistics *statistics = &c->statistics;
    cd_note(events, "recipe: objects are %.0f to %.0f pixels, typically %.0f%s, so the scale is %g",
            statistics->small, statistics->large, statistics->typical,
            statistics->fitted_side ? " once images are fitted to one size" : "", c->scale);
    cd_note(events, "recipe: crops of %dx%d, which hold about %.0f objects, flipped %s", c->crop.width,
            c->crop.height,
            fmax(c->crop.width * c->crop.height / (statistics->room * c->scale * c->scale), 1),
            statistics->any_way_up ? "every way" : "sideways");
    if (c->repeat > 1)
        cd_note(events, "recipe: an epoch takes each image %d times, to fill its batches", c->repeat);
    if (c->steps && terms.options->minutes <= 0)
        cd_note(events, "recipe: a schedule of %lld steps, with an EMA momentum of %.2g", (long long)c->steps,
                cd_default_ema_momentum(c->steps));
    else
        cd_note(events, "recipe: a schedule that follows the %s, with an EMA momentum of 30 over its steps",
                terms.options->minutes > 0 ? "clock" : "epochs");
    cd_note(events, "recipe: a cap of %d detections, and prediction in tiles of %d", terms.max_detections,
            c->tile_side);
}

/* A length among the options replaces the config's altogether. */
static cd_train_options with_configured_length(const cd_train_options *asked, const cd_config *given)
{
    cd_train_options options = *asked;
    if (!options.steps && !options.epochs && options.minutes == 0) {
        options.steps = given->steps;
        options.epochs = given->epochs;
        options.minutes = given->minutes;
    }
    return options;
}

cp_status cd_write_recipe(const cp_dataset *dataset, cd_recipe_terms terms, cd_events *events,
                          cp_buffer *text, cp_error *error)
{
    cd_train_options options = with_configured_length(terms.options, terms.given);
    terms.options = &options;
    choices c = {0};
    CP_TRY(cd_measure_dataset(dataset, &c.statistics, error));
    choose(&c, dataset->usable_count, terms);
    cp_buffer_text(text, "{\n");
    put_pipelines(text, &c);
    if (c.repeat > 1)
        cp_buffer_printf(text, "  \"repeat\": %d,\n", c.repeat);
    cp_buffer_text(text, "  \"mask_loss\": \"window\",\n");
    put_schedule(text, &c, terms);
    cp_buffer_printf(
        text,
        "  \"test\": {\"max_per_img\": %d, \"cap_pixels\": %lld, \"tile_size\": %d, \"tile_overlap\": %d,\n"
        "           \"crop_masks\": true, \"center_masks\": true}\n}\n",
        terms.max_detections, (long long)cd_most_image_pixels(dataset), c.tile_side, c.tile_overlap);
    note_choices(events, &c, terms);
    if (text->failed)
        return cp_fail_memory(error, "the recipe");
    if (!terms.given->tree)
        return CP_OK;
    cd_note(events, "recipe: %s has no pipeline, so these choices fill in what it leaves out",
            terms.given->name);
    return cd_overlay_recipe(text, terms.given, error);
}
