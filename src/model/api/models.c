/* The names of the models. */
#include "cocodet.h"
#include "model/families/families.h"

const char *cd_model_name(size_t index)
{
    size_t number = 0;
    for (const cd_family *const *family = cd_families; *family; family++)
        for (const cd_model *model = (*family)->models; model->name; model++)
            if (number++ == index)
                return model->name;
    return NULL;
}

const char *cd_default_model_name(void)
{
    return cd_default_model()->name;
}
