#include "common/protect.h"

#include "coco/protect.h"
#include "loader/data_config.h"

/* A config that came through a pipe cannot be read again. */
static cp_status protect_class_file_of(const char *config_path, const char *output, cp_error *error)
{
    if (!config_path || !cp_is_file(config_path) || !cp_path_exists(output))
        return CP_OK;
    cJSON *tree;
    CP_TRY(cp_json_tree_read(config_path, &tree, error));
    cp_data_config config;
    cp_status status = cp_data_config_read(tree, config_path, &config, error);
    cJSON_Delete(tree);
    return status == CP_OK ? cp_protect_input(output, config.class_file.text, error) : status;
}

cp_status protect_inputs(const cli_call *call, const char *output, const cp_dataset *dataset, cp_error *error)
{
    CP_TRY(cp_protect_input(output, cli_text(call, "--config"), error));
    CP_TRY(cp_protect_input(output, cli_text(call, "--classes"), error));
    CP_TRY(protect_class_file_of(cli_text(call, "--config"), output, error));
    return cp_protect_dataset(output, dataset, error);
}
