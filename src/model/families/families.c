#include "model/families/families.h"

#include <string.h>

#include "base/json_write.h"
#include "model/families/rtmdet/rtmdet.h"

const cd_family *const cd_families[] = {&cd_rtmdet_ins, NULL};

const cd_model *cd_default_model(void)
{
    return &cd_rtmdet_ins.models[1];
}

/* With the dash before it. */
static const char *size_of(const cd_model *model)
{
    return model->name + strlen(model->family->name);
}

static cp_status refuse_model(const char *name, cp_error *error)
{
    cp_buffer known = {0};
    for (const cd_family *const *family = cd_families; *family; family++) {
        const cd_model *first = (*family)->models;
        cp_buffer_printf(&known, "%s%s", known.length ? "; or " : "", first->name);
        for (const cd_model *model = first + 1; model->name; model++)
            cp_buffer_printf(&known, "%s%s", model[1].name ? ", " : " or ", size_of(model));
    }
    cp_error_set(error, CP_ERROR_ARGUMENT, "unknown model \"%s\"; use %s", name, cp_buffer_string(&known));
    cp_buffer_free(&known);
    return CP_ERROR_ARGUMENT;
}

cp_status cd_find_model(const char *name, const cd_model **model, cp_error *error)
{
    for (const cd_family *const *family = cd_families; *family; family++) {
        bool by_size = *family == cd_default_model()->family;
        for (const cd_model *known = (*family)->models; known->name; known++) {
            if (strcmp(name, known->name) == 0 || (by_size && strcmp(name, size_of(known) + 1) == 0)) {
                *model = known;
                return CP_OK;
            }
        }
    }
    return refuse_model(name, error);
}

cp_status cd_build_model(cd_graph *graph, const cd_model *model, const cd_model_options *options,
                         cp_error *error)
{
    *graph = CD_EMPTY_GRAPH;
    graph->batch_fields = model->family->batch_fields;
    int image = cd_graph_add_value(graph, cd_feature_map(3, 1));
    model->family->build(&(cd_builder){.graph = graph}, model, options, image);
    return cd_graph_finish(graph, error);
}

const char *cd_without_backbone(const char *tensor)
{
    const char prefix[] = "backbone.";
    return strncmp(tensor, prefix, strlen(prefix)) == 0 ? tensor + strlen(prefix) : tensor;
}

cp_status cd_choose_model(const char *name, const cd_model *held, const cd_model **model, cp_error *error)
{
    if (name)
        return cd_find_model(name, model, error);
    *model = held ? held : cd_default_model();
    return CP_OK;
}
