#ifndef CD_MODEL_RUNTIME_MODULE_PATH_H
#define CD_MODEL_RUNTIME_MODULE_PATH_H

#include "base/files.h"

/* Whether the module lies beside this library or this program, or in the lib folder next to either. */
bool cd_find_module(const char *name, cp_path *path);

#endif
