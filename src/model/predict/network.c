#include "model/predict/network.h"

#include "cocodet.h"

const char *cd_model_name(size_t index)
{
    for (size_t i = 0; cd_models[i].name; i++)
        if (i == index)
            return cd_models[i].name;
    return NULL;
}

const char *cd_default_model_name(void)
{
    return CD_DEFAULT_MODEL;
}

cp_status cd_choose_model(const char *name, const cd_model *held, const cd_model **model, cp_error *error)
{
    if (name || !held)
        return cd_find_model(name ? name : CD_DEFAULT_MODEL, model, error);
    *model = held;
    return CP_OK;
}

cp_status cd_build_network(const cd_metadata *metadata, cd_graph *graph, cp_error *error)
{
    graph->fine_masks = metadata->fine_masks;
    return cd_build_rtmdet(graph, metadata->model, metadata->class_count, error);
}
