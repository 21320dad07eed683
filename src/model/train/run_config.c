/* Which config a run has: the one that it is given, the one that it was saved with, or a recipe that fills in
 * what either leaves out. */
#include <stdlib.h>

#include "model/config/recipe.h"
#include "model/train/trainer.h"

uint64_t cd_hash_config(const cJSON *tree, bool *failed)
{
    cp_buffer text = {0};
    if (tree)
        cp_put_tree(&text, tree);
    uint64_t hash = cp_hash_text(CP_HASH_START, cp_buffer_string(&text));
    *failed |= text.failed;
    cp_buffer_free(&text);
    return hash;
}

/* ---- A resumed run's ---- */

static cp_status refuse_config(const cd_trainer *trainer, cp_error *error)
{
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "%s is not the config that %s was saved with; %s, or start anew with --load-from",
                   trainer->options.config, trainer->start.path,
                   trainer->saved_tree ? "leave out --config to go on as before" : "pass that one");
}

/* Files from before the run's record hold only a hash of a config that was given. */
static cp_status check_config_by_hash(const cd_trainer *trainer, cp_error *error)
{
    const char *saved = cp_safetensors_metadata(&trainer->start, "config_hash");
    bool failed = false;
    uint64_t own = cd_hash_config(trainer->given.tree, &failed);
    if (failed)
        return cp_fail_memory(error, trainer->given.name);
    if (saved && strtoull(saved, NULL, 10) == own)
        return CP_OK;
    if (trainer->options.config)
        return refuse_config(trainer, error);
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "%s is from an older cocodet, and does not hold the run's config; pass it with --config",
                   trainer->start.path);
}

static cp_status parse_recipe(cd_trainer *trainer, cp_error *error)
{
    cd_config *config = &trainer->config;
    if (trainer->recipe.failed)
        return cp_fail_memory(error, "the recipe");
    cJSON_Delete(config->tree);
    CP_TRY(cd_config_parse(trainer->recipe.data, "the recipe", config, error));
    if (config->steps && fabs(config->ema_momentum / cd_default_ema_momentum(config->steps) - 1) < 1e-9)
        config->ema_momentum = 0; /* the same, unless the run is made longer */
    return CP_OK;
}

/* The saved recipe is kept, since the rules may have changed. */
static cp_status take_saved_config(cd_trainer *trainer, cp_error *error)
{
    const char *recipe = cp_safetensors_metadata(&trainer->start, "recipe");
    const cJSON *given = trainer->given.tree, *saved = trainer->saved.config;
    if (recipe) {
        cp_buffer_text(&trainer->recipe, recipe);
        CP_TRY(parse_recipe(trainer, error));
    } else if (trainer->saved_tree) {
        CP_TRY(cd_config_copy(saved, trainer->start.path, &trainer->config, error));
    } else {
        CP_TRY(check_config_by_hash(trainer, error));
        return cd_config_copy(given, trainer->given.name, &trainer->config, error);
    }
    trainer->record.config = saved;
    if (given && !cJSON_Compare(given, saved, true) && !cJSON_Compare(given, trainer->config.tree, true))
        return refuse_config(trainer, error);
    return CP_OK;
}

/* ---- Choosing ---- */

static cp_status choose_classes(cd_trainer *trainer, cp_error *error)
{
    const char *file = trainer->options.class_file;
    if (file)
        CP_TRY(cd_read_class_file(file, &trainer->listed_classes, error));
    trainer->record.classes = file ? trainer->listed_classes : trainer->saved.classes;
    return CP_OK;
}

cp_status cd_read_run_config(cd_trainer *trainer, cp_error *error)
{
    CP_TRY(cd_config_read(trainer->options.config, &trainer->given, error));
    trainer->record.config = trainer->given.tree;
    CP_TRY(choose_classes(trainer, error));
    if (trainer->resuming)
        return take_saved_config(trainer, error);
    return cd_config_copy(trainer->given.tree, trainer->given.name, &trainer->config, error);
}

cp_status cd_take_recipe(cd_trainer *trainer, bool announce, cp_error *error)
{
    const cd_config *given = &trainer->given;
    if (trainer->resuming || given->pipeline || given->stage2_pipeline)
        return CP_OK;
    cd_recipe_terms terms = {.options = &trainer->options,
                             .given = given,
                             .batch_size = trainer->state.batch_size,
                             .ranks = trainer->state.ranks,
                             .usual_batch_size = trainer->usual_batch_size,
                             .max_detections = trainer->metadata.test.max_detections};
    cd_events silent = {0};
    cp_buffer_cut(&trainer->recipe, 0);
    CP_TRY(cd_write_recipe(trainer->dataset, terms, announce ? &trainer->events : &silent, &trainer->recipe,
                           error));
    return parse_recipe(trainer, error);
}
