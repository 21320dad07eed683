/* cuDNN's calls for a convolution, in one form for its three passes. */
#ifndef CD_CUDA_OPS_CONV_CUDNN_CALLS_H
#define CD_CUDA_OPS_CONV_CUDNN_CALLS_H

#include "ops/conv/parts.h"

typedef enum {
    CD_CONV_FORWARD,
    CD_CONV_BACKWARD_DATA,
    CD_CONV_BACKWARD_FILTER,
    CD_CONV_PASSES
} cd_cudnn_pass;

typedef struct {
    cudnnTensorDescriptor_t in, out;
    cudnnFilterDescriptor_t filters;
    cudnnConvolutionDescriptor_t settings;
    cudnnMathType_t math;   /* that the settings have now */
    size_t workspace_bytes; /* that a pass may use */
} cd_descriptors;

/* cuDNN needs an algorithm's math type to be set whenever it is used. */
typedef struct {
    int number;
    cudnnMathType_t math;
    bool deterministic;
} cd_algorithm;

enum { CD_MOST_ALGORITHMS = 24 };

/* Start from zeros, and free them whatever happens. */
bool cd_make_descriptors(cd_device *device, cd_descriptors *d, const cd_call *call);
void cd_free_descriptors(cd_device *device, const cd_descriptors *d);

/* cuDNN's guesses, fastest first, and then the two that are the most general. Returns their number. Timing
 * them instead would make runs differ. */
int cd_list_algorithms(cd_device *device, cd_descriptors *d, cd_cudnn_pass pass,
                       cd_algorithm algorithms[CD_MOST_ALGORITHMS]);

/* SIZE_MAX if cuDNN cannot use the algorithm. */
size_t cd_workspace_of(cd_device *device, cd_descriptors *d, cd_cudnn_pass pass, cd_algorithm algorithm);

/* Returns false if the device has failed, or if this is a `trial` and cuDNN does not support the algorithm.
 */
bool cd_convolve(cd_device *device, cd_descriptors *d, cd_cudnn_pass pass, cd_algorithm algorithm,
                 const cd_call *call, bool trial);

/* As in cudnn.h, without their prefixes. */
const char *cd_algorithm_name(cd_cudnn_pass pass, cd_algorithm algorithm);
const char *cd_math_name(cd_algorithm algorithm);

#endif
