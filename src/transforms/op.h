/* A transform declares itself once. Parsing, checking, help and the memory plan all read this. */
#ifndef CP_TRANSFORMS_OP_H
#define CP_TRANSFORMS_OP_H

#include "transforms/sample.h"

enum { CP_MAX_ARGS = 12, CP_MAX_NUMBERS = 128 };

typedef enum {
    CP_ARG_BOOL,
    CP_ARG_NUMBER,
    CP_ARG_NUMBERS, /* one, or a list */
    CP_ARG_PAIR,    /* one number stands for both */
    CP_ARG_PAIRS,   /* a pair, or a list of them */
    CP_ARG_COLOR,   /* one number or three, bare or as {"img": ...} */
    CP_ARG_CHOICE,  /* stored as its position among the choices */
    CP_ARG_CHOICES, /* one, or a list */
    CP_ARG_UNUSED,  /* accepted whatever it holds */
} cp_arg_kind;

typedef struct {
    const char *name;
    cp_arg_kind kind;
    const char *fallback; /* the default, as JSON; without one the value may be absent */
    double min, max;
    bool whole, required;
    const char *const *choices; /* ended by NULL */
    const char *help;
} cp_arg;

#define CP_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CP_PIXELS .min = 1, .max = CP_MAX_SIDE, .whole = true

typedef struct {
    int count; /* 0 if absent */
    double numbers[CP_MAX_NUMBERS];
} cp_value;

typedef struct {
    int width, height;
} cp_size;

/* The range of what can become of one image. */
typedef struct {
    cp_size least, most;
    double max_scale_x, max_scale_y, min_scale;
    size_t max_instances, max_masks;
} cp_bounds;

typedef struct cp_op cp_op;

typedef struct {
    const cp_op *op;
    cp_value values[CP_MAX_ARGS]; /* in the order of the op's arguments */
    cp_transform custom;          /* if the op is a user's */
} cp_step;

struct cp_pipeline {
    cp_step *steps;
    size_t step_count;
    bool with_masks;
    bool normalizes;
    bool is_rgb;           /* at the end; MMDetection's images are BGR until Normalize(to_rgb=True) */
    float mean[3], std[3]; /* RGB */
    const struct cp_image_kernels *kernels;
};

struct cp_op {
    const char *name, *help;
    const cp_arg *args; /* ended by a NULL name */

    /* Each of these may be NULL. */

    /* Runs once, in order. Returns what is wrong with the arguments taken together, or NULL. */
    const char *(*prepare)(cp_step *step, cp_pipeline *pipeline);

    /* False rejects the sample. */
    bool (*apply)(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample);

    void (*bound)(const cp_step *step, cp_bounds *bounds);
};

static inline double cp_arg_number(const cp_step *step, int arg)
{
    return step->values[arg].numbers[0];
}

/* Also for flags and choices. */
static inline int cp_arg_int(const cp_step *step, int arg)
{
    return (int)cp_arg_number(step, arg);
}

static inline cp_size cp_arg_size(const cp_step *step, int arg, int pair)
{
    const double *numbers = step->values[arg].numbers + 2 * (ptrdiff_t)pair;
    return (cp_size){(int)numbers[0], (int)numbers[1]};
}

static inline bool cp_arg_given(const cp_step *step, int arg)
{
    return step->values[arg].count > 0;
}

#define CP_FATE_CHOICES CP_CHOICES("ignore", "box", "erase", "background") /* in the order of cp_fate */

/* The built-in transforms, ended by NULL. */
extern const cp_op *const cp_ops[];

/* Stands for each transform of a user's. */
extern const cp_op cp_op_custom;

#endif
