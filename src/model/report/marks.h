/* A picture as SVG, with boxes and captions over it that stay sharp and searchable. */
#ifndef CD_MODEL_REPORT_MARKS_H
#define CD_MODEL_REPORT_MARKS_H

#include "image/picture.h"
#include "model/report/html.h"

typedef enum { CD_MARK_LABEL, CD_MARK_PREDICTION, CD_MARK_HIT, CD_MARK_FALSE, CD_MARK_MISSED } cd_mark_kind;

typedef struct {
    cd_mark_kind kind;
    cp_rect box;  /* within the picture */
    bool rotated; /* `rbox` is then drawn in its place */
    float rbox[5];
    int label; /* the model's class, or CD_NONE */
    const char *name;
    double score; /* unless it marks a true object */
} cd_mark;

/* Makes it a rotated one, and sets its upright box. */
void cd_turn_mark(cd_mark *mark, const float rbox[5], cp_rect canvas);

typedef struct {
    const cp_picture *picture;
    cp_size size;      /* that the marks' boxes are in */
    const char *shows; /* for those who cannot see it */
    const cd_mark *marks;
    size_t count;
    int ems_across; /* the width of the picture, in font sizes */
    bool by_class;  /* the model has several */
} cd_marked_picture;

/* Every mark has a tooltip. Those that are not hits also have a caption, where there is room. */
cp_status cd_write_marked_picture(FILE *page, const cd_marked_picture *marked, cp_error *error);

/* Each class of the marks, once. */
void cd_write_class_legend(FILE *page, const cd_mark *marks, size_t count);

/* How a kind of mark looks, and so many of what it stands for. */
void cd_write_mark_legend(FILE *page, cd_mark_kind kind, bool by_class, size_t count);

#endif
