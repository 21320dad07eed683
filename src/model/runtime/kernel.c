#include "model/runtime/kernel.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

const cd_kernel *cd_find_kernel(const cd_kernel *const *kernels, const cd_operation *operation)
{
    while (*kernels && strcmp((*kernels)->operation, operation->name) != 0)
        kernels++;
    return *kernels;
}

cd_node_states cd_node_states_new(const cd_kernel *const *kernels, const cd_graph *graph)
{
    cd_node_states states = {.kernels = kernels, .graph = graph};
    for (; *kernels; kernels++)
        states.bytes_each = CP_MAX(states.bytes_each, (*kernels)->state_bytes);
    states.bytes_each = cp_size_align(states.bytes_each + 1, 16);
    states.block = cp_alloc(graph->node_count + 1, states.bytes_each);
    return states;
}

void cd_node_states_free(cd_node_states *states, cd_device *device)
{
    for (size_t node = 0; states->block && node < states->graph->node_count; node++) {
        const cd_kernel *kernel = cd_find_kernel(states->kernels, states->graph->nodes[node].operation);
        if (kernel && kernel->release)
            kernel->release(device, cd_node_state(states, node));
    }
    free(states->block);
    states->block = NULL;
}
