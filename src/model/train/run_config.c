#include "model/train/run_config.h"

#include <stdlib.h>

#include "model/config/recipe_config.h"

/* The run takes its recipe from the text that it saves, so passing that as --config repeats it exactly. */
static cp_status parse_recipe(cd_run_config *config, cp_error *error)
{
    if (config->recipe.failed)
        return cp_fail_memory(error, "the recipe");
    cJSON_Delete(config->effective.tree);
    CP_TRY(cd_config_parse(config->recipe.data, "the recipe", &config->effective, error));
    /* The default momentum is left open, so that it follows the steps if the run is made longer. */
    cd_schedule_config *schedule = &config->effective.schedule;
    int64_t steps = schedule->length.steps;
    if (steps && fabs(schedule->ema_momentum / cd_default_ema_momentum(steps) - 1) < 1e-9)
        schedule->ema_momentum = 0;
    return CP_OK;
}

static cp_status copy_given(cd_run_config *config, cp_error *error)
{
    return cd_config_copy(config->given.tree, config->given.name, &config->effective, error);
}

static cp_status refuse_config(const cd_config *given, const cd_saved_run *saved, cp_error *error)
{
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "%s is not the config that %s was saved with; %s, or start anew with --load-from",
                   given->name, saved->path.text,
                   saved->record_tree ? "leave out --config to go on as before" : "pass that one");
}

/* Files that are too old to have a record hold only a hash of the config. */
static cp_status check_config_by_hash(const cd_config *given, const cd_saved_run *saved, cp_error *error)
{
    bool failed = false;
    uint64_t hash = cd_config_hash(given, &failed);
    if (failed)
        return cp_fail_memory(error, given->name);
    if (saved->texts.config_hash && strtoull(saved->texts.config_hash, NULL, 10) == hash)
        return CP_OK;
    if (given->tree)
        return refuse_config(given, saved, error);
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "%s is from an older cocodet, and does not hold the run's config; pass it with --config",
                   saved->path.text);
}

/* The saved recipe is kept, since the rules may have changed. */
static cp_status take_saved_config(cd_run_config *config, const cd_saved_run *saved, cp_error *error)
{
    if (saved->texts.recipe) {
        cp_buffer_text(&config->recipe, saved->texts.recipe);
        CP_TRY(parse_recipe(config, error));
    } else {
        CP_TRY(cd_config_copy(saved->record.config, saved->path.text, &config->effective, error));
    }
    const cJSON *given = config->given.tree;
    if (given && !cJSON_Compare(given, saved->record.config, true) &&
        !cJSON_Compare(given, config->effective.tree, true))
        return refuse_config(&config->given, saved, error);
    return CP_OK;
}

cp_status cd_run_config_read(cd_run_config *config, const cd_train_options *options,
                             const cd_saved_run *saved, cd_run_record *record, cp_error *error)
{
    CP_TRY(cd_config_read(options->config, &config->given, error));
    if (options->class_file)
        CP_TRY(cd_read_class_file(options->class_file, &config->listed_classes, error));
    record->classes = options->class_file ? config->listed_classes : saved->record.classes;
    if (saved->texts.recipe || saved->record_tree) {
        record->config = saved->record.config;
        return take_saved_config(config, saved, error);
    }
    record->config = config->given.tree;
    if (saved->found)
        CP_TRY(check_config_by_hash(&config->given, saved, error));
    return copy_given(config, error);
}

void cd_run_config_free(cd_run_config *config)
{
    cJSON_Delete(config->given.tree);
    cJSON_Delete(config->effective.tree);
    cp_buffer_free(&config->recipe);
    cJSON_Delete(config->listed_classes);
}

cp_status cd_take_recipe(cd_run_config *config, const cp_dataset *dataset, cd_recipe_request request,
                         cd_events *events, cp_error *error)
{
    const cd_config *given = &config->given;
    cd_recipe recipe = cd_choose_recipe(dataset, request);
    cd_note_recipe(&recipe, dataset, events);
    if (given->tree)
        cd_note(events, "recipe: %s has no pipeline, so these choices fill in what it leaves out",
                given->name);
    cp_buffer_cut(&config->recipe, 0);
    CP_TRY(cd_write_recipe(&recipe, given, &config->recipe, error));
    return parse_recipe(config, error);
}
