/* A transform declares itself once. Parsing, checking, help and the memory plan all read this. */
#ifndef CP_TRANSFORMS_OP_H
#define CP_TRANSFORMS_OP_H

#include "base/json_tree.h"
#include "transforms/bounds.h"

enum { CP_MAX_ARGS = 24, CP_MAX_NUMBERS = 128, CP_MOST_MIXES = 8, CP_MOST_STEPS = 256 };

typedef enum {
    CP_ARG_BOOL,
    CP_ARG_NUMBER,
    CP_ARG_NUMBERS, /* one, or a list */
    CP_ARG_PAIR,    /* one number stands for both */
    CP_ARG_LIMIT,   /* least and most; one number stands for its negative and itself */
    CP_ARG_PAIRS,   /* a pair, or a list of them */
    CP_ARG_AXES,    /* a pair for both, or {"x": ..., "y": ...}; stored as two, with NaN for one left out */
    CP_ARG_COLOR,   /* one number or three, bare or as {"img": ...} */
    CP_ARG_CHOICE,  /* stored as its position among the choices */
    CP_ARG_CHOICES, /* one, or a list */
    CP_ARG_NAMED_NUMBER, /* a choice and a number */
    CP_ARG_STEPS,        /* the transforms that it holds */
    CP_ARG_UNUSED,       /* accepted whatever it holds */
} cp_arg_kind;

typedef struct {
    const char *name; /* "a.b" is member b of object a, whose other members are passed over */
    cp_arg_kind kind;
    const char *fallback; /* the default, as JSON; without one the value may be absent */
    double min, max;
    bool whole, required;
    const char *const *choices; /* ended by NULL */
    bool numbered;              /* a choice may be given by its position */
    const char *help;
} cp_arg;

#define CP_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CP_PIXELS .min = 1, .max = CP_MAX_SIDE, .whole = true

typedef struct {
    int count; /* 0 if absent */
    bool is_fallback;
    double numbers[CP_MAX_NUMBERS];
} cp_value;

typedef struct cp_op cp_op;

/* Steps lie in one array, each followed by those that it holds. */
typedef struct cp_step {
    const cp_op *op;
    cp_value values[CP_MAX_ARGS]; /* in the order of the op's arguments */
    cp_transform custom;          /* if the op is a user's */
    size_t descendants;
    double chance; /* the probability that it runs; 1 unless `prepare` sets it */
    double weight; /* among the steps of a choice */
    int picks;     /* how many branches a choice runs, each at most once */
    bool optional; /* it, or a step that holds it, may be skipped */

    int mix;                            /* its number among the mixing steps */
    const struct cp_step *partner_stop; /* its partners are made by the steps before this one */
} cp_step;

struct cp_pipeline {
    cp_step *steps;
    size_t step_count;
    cJSON *list;      /* that they were read from, in 3.x's spelling; NULL if there are none */
    const char *note; /* what was assumed in reading it, or NULL */

    bool with_masks, with_semantic;
    double semantic_scale;
    int views; /* samples for each image */
    bool normalizes;
    bool is_rgb;           /* at the end; MMDetection's images are BGR until Normalize(to_rgb=True) */
    float mean[3], std[3]; /* RGB */
    const struct cp_image_kernels *kernels;

    int mixes, turns;         /* the steps that mix images, and those that rotate or shear */
    int pictures;             /* the intermediate images that all steps together need */
    bool covers;              /* instances are put on others */
    bool nudges;              /* instances move within their images */
    bool remaps;              /* labels go through a map that is not affine */
    bool has_clahe, has_jpeg; /* which need scratch memory */
};

typedef enum { CP_NESTS_ALL, CP_NESTS_ONE, CP_NESTS_ONE_SURELY /* ignoring its probability */ } cp_nesting;

/* What `apply` needs of a slide's instances, which may be too many to list for every sample. */
typedef enum {
    CP_NEEDS_INSTANCES,
    CP_NEEDS_NO_INSTANCES,     /* it only recolours, or moves the whole sample */
    CP_NEEDS_CROPPED_INSTANCES /* it crops first */
} cp_needs;

struct cp_op {
    const char *name, *help;
    const char *differences; /* from MMDetection or Albumentations; may be NULL */
    const cp_arg *args;      /* ended by a NULL name */
    cp_nesting nesting;      /* which of the steps that it holds are run, after `apply` */
    cp_needs needs;

    /* Each of these may be NULL. */

    /* The first runs once, in order, and the second after the steps that it holds have been read. They return
     * what is wrong with the arguments taken together, or NULL. */
    const char *(*prepare)(cp_step *step, cp_pipeline *pipeline);
    const char *(*prepare_nested)(cp_step *step);

    /* False rejects the sample. `finish` follows the steps that it holds. */
    bool (*apply)(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample);
    bool (*finish)(const cp_step *step, cp_sample *sample);

    /* These widen the worst case, which already has one node for `apply`. `bound_partner` covers what a
     * mixing step does to one partner, and `bound_mix` adds the partners to the sample. */
    void (*bound)(const cp_step *step, cp_bounds *bounds);
    void (*bound_partner)(const cp_step *step, cp_bounds *partner);
    void (*bound_mix)(const cp_step *step, cp_bounds *bounds, const cp_bounds *partner);
};

static inline const cp_step *cp_step_end(const cp_step *step)
{
    return step + 1 + step->descendants;
}

/* Whether `other`, which may be NULL, is the step or is nested in it. */
static inline bool cp_step_holds(const cp_step *step, const cp_step *other)
{
    return other && other >= step && other < cp_step_end(step);
}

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

/* The larger magnitude of a pair's two numbers. */
static inline double cp_arg_farthest(const cp_step *step, int arg, int pair)
{
    const double *numbers = step->values[arg].numbers + 2 * (ptrdiff_t)pair;
    return fmax(fabs(numbers[0]), fabs(numbers[1]));
}

static inline bool cp_arg_given(const cp_step *step, int arg)
{
    return step->values[arg].count > 0;
}

/* Uniform between the two numbers of a pair. */
static inline double cp_arg_draw(const cp_step *step, int arg, cp_sample *sample)
{
    return cp_random_between(&sample->random, step->values[arg].numbers[0], step->values[arg].numbers[1]);
}

/* ---- For `prepare`, in op.c ---- */

/* Turns a colour from the order of the pipeline's images into RGB, for cp_arg_color. */
const char *cp_prepare_color(cp_step *step, int arg, const cp_pipeline *pipeline);
void cp_arg_color(const cp_step *step, int arg, float rgb[3]);

/* The same for a `mean` that may be given reversed. Unless it follows Normalize, it is rounded down. */
const char *cp_prepare_mean_color(cp_step *step, int arg, bool reversed, const cp_pipeline *pipeline);

/* Refuses a step that needs 8-bit pixels after Normalize. The second is a whole `prepare` that does so. */
const char *cp_require_bytes(const cp_pipeline *pipeline);
const char *cp_prepare_bytes(cp_step *step, cp_pipeline *pipeline);

/* Counts a step that rotates or shears. Each adds corners to the visible regions, so there is a limit. */
const char *cp_count_turn(cp_pipeline *pipeline);

/* The `bound` of a step that only bakes a picture. */
void cp_bound_picture(const cp_step *step, cp_bounds *bounds);

/* The largest factor by which a span grows under a rotation within the argument `angles`, in degrees. */
double cp_turned_span(const cp_step *step, int angles);

/* Albumentations' transforms start with these two. */
enum { CP_CHANCE, CP_ALWAYS, CP_CHANCE_ARG_COUNT };
/* clang-format off */
#define CP_CHANCE_ARGS(fallback) \
    [CP_CHANCE] = CP_PROB_ARG("p", fallback), \
    [CP_ALWAYS] = {"always_apply", CP_ARG_BOOL, "false", .help = "overrides p"}
/* clang-format on */
const char *cp_prepare_chance(cp_step *step, cp_pipeline *pipeline);

/* From op_resize.c: what Resize does, and its bounds for any target from `least` to `most`. */
void cp_resize_to(cp_sample *sample, cp_size target, bool keep_ratio);
void cp_bound_resize(cp_bounds *bounds, cp_size least, cp_size most, bool keep_ratio);

/* Arguments that many transforms declare alike. `fallback` is the default, as JSON. */
/* clang-format off */
#define CP_PROB_ARG(name, fallback) \
    {name, CP_ARG_NUMBER, fallback, .max = 1, .help = "probability of running"}
#define CP_FILL_ARG(name, fallback) \
    {name, CP_ARG_COLOR, fallback, .min = -255, .max = 255, .help = "as Pad's pad_val"}
#define CP_RESAMPLING_ARG /* its value is true for nearest */ \
    {"interpolation", CP_ARG_CHOICE, "\"bilinear\"", .choices = CP_CHOICES("bilinear", "nearest"), \
     .help = "for the image"}
#define CP_RECOMPUTE_ARG \
    {"recompute_bbox", CP_ARG_BOOL, "false", .help = "cocoprep only: fit each box to its mask"}
#define CP_FATE_CHOICES CP_CHOICES("ignore", "box", "erase", "background") /* in the order of cp_fate */
#define CP_DROPPED_ARG \
    {"dropped", CP_ARG_CHOICE, "\"ignore\"", .choices = CP_FATE_CHOICES, .help = "as in LimitInstances"}
/* clang-format on */

/* The built-in transforms, ended by NULL. */
extern const cp_op *const cp_ops[];

/* The first stands for every user-defined transform, and the second also for a list within a list. */
extern const cp_op cp_op_custom, cp_op_compose;

#endif
