/* Packs buffers into one block, so that those which live at the same time do not overlap. */
#ifndef CD_MODEL_GRAPH_ARENA_H
#define CD_MODEL_GRAPH_ARENA_H

#include "model/graph/program.h"

/* Sets each buffer's offset, and the arena's size. */
cp_status cd_place_buffers(cd_program *program, cp_error *error);

#endif
