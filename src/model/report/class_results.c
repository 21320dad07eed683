#include "model/report/class_results.h"

#include "coco/confusion.h"
#include "coco/counting.h"

/* More classes than the first are only listed, and more than the second leave no room for numbers. */
enum { MOST_IN_A_MATRIX = 100, MOST_WITH_NUMBERS = 20, LISTED_CONFUSIONS = 20 };
enum { NAME_ROOM = 120, LARGE_CELL = 44, SMALL_CELL = 13 }; /* in pixels */

static void write_figure_cell(FILE *page, double figure)
{
    if (figure < 0)
        fputs("<td>&ndash;", page);
    else
        fprintf(page, "<td>%.3f", figure);
}

void cd_write_class_table(FILE *page, const cp_score_details *details, const cd_metadata *metadata)
{
    fputs("<h2>Results by class</h2>\n<div class=\"rows\"><table><tr><th>class<th>true<th>found<th>precision"
          "<th>recall",
          page);
    if (details->rotated)
        fputs("<th>rotated AP<th>rotated AP50", page);
    fputs("<th>box AP<th>box AP50<th>mask AP<th>mask AP50\n", page);
    for (const cp_class_scores *c = details->classes; c < details->classes + details->class_count; c++) {
        if (!cp_class_occurs(c))
            continue;
        fputs("<tr><td>", page);
        cd_write_class(page, cd_metadata_find_class(metadata, c->name), c->name, metadata->class_count > 1);
        fprintf(page, "<td>%zu<td>%zu", c->instances, c->found);
        write_figure_cell(page, c->found ? cp_precision(cp_tally_of_class(c)) : -1);
        write_figure_cell(page, c->instances ? cp_recall(cp_tally_of_class(c)) : -1);
        if (details->rotated) {
            write_figure_cell(page, details->rotated_classes[c - details->classes].ap);
            write_figure_cell(page, details->rotated_classes[c - details->classes].ap50);
        }
        const double figures[] = {c->bbox[0], c->bbox[1], c->segm[0], c->segm[1]};
        for (size_t i = 0; i < CP_COUNT(figures); i++)
            write_figure_cell(page, figures[i]);
        fputc('\n', page);
    }
    fputs("</table></div>\n", page);
}

/* ---- The confusion matrix ---- */

typedef struct {
    const cp_score_details *details;
    int classes[MOST_IN_A_MATRIX + 1]; /* of its rows and columns, with the background last */
    int count;
    int cell;             /* its side */
    size_t false_objects; /* on the background */
} matrix;

static void write_class_name(FILE *page, const cp_score_details *details, int number)
{
    cd_write_text(page, number == CP_BACKGROUND ? "background" : details->classes[number].name);
}

static void write_pair(FILE *page, const cp_score_details *details, cp_confusion cell)
{
    fprintf(page, "%zu ", cell.count);
    write_class_name(page, details, cell.true_class);
    fputs(" found as ", page);
    write_class_name(page, details, cell.found_class);
}

static void write_headings(FILE *page, const matrix *m, int place)
{
    int edge = NAME_ROOM + place * m->cell;
    int baseline = edge + m->cell / 2 + 4;
    fprintf(page, "<path class=\"grid\" d=\"M%d %dh%dM%d %dv%d\"/>", NAME_ROOM, edge + m->cell,
            m->count * m->cell, edge + m->cell, NAME_ROOM, m->count * m->cell);
    fprintf(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">", NAME_ROOM - 5, baseline);
    write_class_name(page, m->details, m->classes[place]);
    fprintf(page, "</text><text transform=\"translate(%d %d) rotate(-90)\">", baseline, NAME_ROOM - 5);
    write_class_name(page, m->details, m->classes[place]);
    fputs("</text>\n", page);
}

/* Its shade is its share of its row. */
static void write_cell(FILE *page, const matrix *m, int row, int column)
{
    cp_confusion cell = {.true_class = m->classes[row], .found_class = m->classes[column]};
    cell.count = cp_confusion_count(m->details, cell.true_class, cell.found_class);
    if (!cell.count)
        return;
    size_t in_row =
        cell.true_class == CP_BACKGROUND ? m->false_objects : m->details->classes[cell.true_class].instances;
    int x = NAME_ROOM + column * m->cell;
    int y = NAME_ROOM + row * m->cell;
    fprintf(page, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\" opacity=\"%zu%%\"><title>",
            x, y, m->cell, m->cell, row == column ? "#1f9e6e" : "#e0502a",
            20 + 65 * cell.count / CP_MAX(in_row, 1));
    write_pair(page, m->details, cell);
    fputs("</title></rect>", page);
    if (m->cell == LARGE_CELL)
        fprintf(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%zu</text>", x + m->cell / 2,
                y + m->cell / 2 + 4, cell.count);
    fputc('\n', page);
}

static void write_matrix(FILE *page, const cp_score_details *details)
{
    matrix m = {.details = details};
    for (int i = 0; i < (int)details->class_count; i++) {
        if (cp_class_occurs(&details->classes[i]))
            m.classes[m.count++] = i;
        m.false_objects += cp_confusion_count(details, CP_BACKGROUND, i);
    }
    m.cell = m.count <= MOST_WITH_NUMBERS ? LARGE_CELL : SMALL_CELL;
    m.classes[m.count++] = CP_BACKGROUND;
    int side = NAME_ROOM + m.count * m.cell + 1;
    fprintf(page,
            "<figure><svg class=\"matrix\" viewBox=\"0 0 %d %d\" style=\"max-width:%dpx\" role=\"img\" "
            "aria-label=\"confusion matrix\">\n",
            side, side, side);
    for (int row = 0; row < m.count; row++) {
        write_headings(page, &m, row);
        for (int column = 0; column < m.count; column++)
            write_cell(page, &m, row, column);
    }
    fputs(
        "</svg><figcaption>A row is a true class, and a column what it was found as. So the last column has "
        "the misses, and the last row the false objects. A cell's shade is its share of its "
        "row.</figcaption></figure>\n",
        page);
}

static void write_commonest(FILE *page, const cp_score_details *details)
{
    cp_confusion cells[LISTED_CONFUSIONS];
    size_t count = cp_commonest_confusions(details, cells, LISTED_CONFUSIONS);
    fputs(count ? "<p>The commonest confusions of classes: " : "<p>No object was found as another class",
          page);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "; " : "", page);
        write_pair(page, details, cells[i]);
    }
    fputs(".</p>\n", page);
}

void cd_write_confusions(FILE *page, const cp_score_details *details)
{
    size_t classes = cp_occurring_classes(details);
    fputs("<h2>Confusions</h2>\n", page);
    if (classes <= MOST_IN_A_MATRIX)
        write_matrix(page, details);
    if (classes > MOST_WITH_NUMBERS)
        write_commonest(page, details);
}
