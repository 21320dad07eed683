#include "ops/conv/passes.h"

#include "base/cpu.h"

void cd_cuda_release_conv_state(cd_device *device, void *state)
{
    cd_free_descriptors(device, &((cd_conv_state *)state)->descriptors);
}

/* Runs the pass with the first algorithm that fits and works. */
static cd_algorithm_choice try_algorithms(cd_device *device, cd_cudnn_pass pass, const cd_call *call,
                                          const cd_algorithm *algorithms, int count, bool deterministic_only)
{
    cd_descriptors *descriptors = &cd_conv_state_of(device, call)->descriptors;
    cd_algorithm_choice tried = {0};
    for (int i = 0; i < count && !tried.made; i++) {
        tried.algorithm = algorithms[i];
        tried.workspace_bytes = cd_workspace_of(device, descriptors, pass, tried.algorithm);
        if (tried.workspace_bytes == SIZE_MAX)
            continue;
        bool fits = tried.workspace_bytes <= descriptors->workspace_bytes;
        bool allowed = tried.algorithm.deterministic || !deterministic_only;
        if (fits && allowed)
            tried.made = cd_convolve(device, descriptors, pass, tried.algorithm, call, true);
        else if (fits)
            tried.passed_over_nondeterministic = true;
        else if (allowed && !tried.passed_over_bytes)
            tried.passed_over_bytes = tried.workspace_bytes;
    }
    return tried;
}

static void record_choice(cd_device *device, const cd_algorithm_choice *chosen, double seconds)
{
    cd_findings *findings = &device->findings;
    findings->passes++;
    findings->search_seconds += seconds;
    findings->slower_for_determinism += chosen->passed_over_nondeterministic;
    findings->slower_for_workspace += chosen->passed_over_bytes != 0;
    findings->most_wanted_bytes = CP_MAX(findings->most_wanted_bytes, chosen->passed_over_bytes);
    findings->nondeterministic += !chosen->algorithm.deterministic;
}

static cd_algorithm_choice choose_and_run(cd_device *device, cd_cudnn_pass pass, const cd_call *call)
{
    double start = cp_seconds();
    cd_algorithm algorithms[CD_MOST_ALGORITHMS];
    cd_descriptors *descriptors = &cd_conv_state_of(device, call)->descriptors;
    int count = cd_list_algorithms(device, descriptors, pass, algorithms);
    cd_algorithm_choice chosen = {0};
    if (!device->capacity.nondeterministic)
        chosen = try_algorithms(device, pass, call, algorithms, count, true);
    if (!chosen.made)
        chosen = try_algorithms(device, pass, call, algorithms, count, false);
    if (chosen.made)
        record_choice(device, &chosen, cp_seconds() - start);
    else
        cd_cuda_fail(
            device, CP_ERROR_MEMORY,
            "cuDNN %zu has no algorithm within %s for a %dx%d convolution of %d channels at %dx%d; try "
            "another --precision, or a newer cuDNN",
            cudnnGetVersion(), cp_format_size(descriptors->workspace_bytes).text, cd_conv_of(call)->kernel,
            cd_conv_of(call)->kernel, call->in[0].channels, call->in[0].width, call->in[0].height);
    return chosen;
}

void cd_cuda_run_pass(cd_device *device, cd_cudnn_pass pass, const cd_call *call, size_t workspace_bytes)
{
    if (!cd_issuing(device))
        return;
    cd_conv_state *state = cd_conv_state_of(device, call);
    cd_algorithm_choice *chosen = &state->choices[pass];
    state->descriptors.workspace_bytes = workspace_bytes;
    if (chosen->made)
        cd_convolve(device, &state->descriptors, pass, chosen->algorithm, call, false);
    else if (state->descriptors.in || cd_make_descriptors(device, &state->descriptors, call))
        *chosen = choose_and_run(device, pass, call);
}
