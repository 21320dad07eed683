#include "coco/problems.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

static const struct {
    const char *name, *remedy;
} kinds[CP_PROBLEM_KINDS] = {
    [CP_PROBLEM_BAD_RECORD] = {"bad_record", "complete or remove the record"},
    [CP_PROBLEM_DUPLICATE_ID] = {"duplicate_id", "give each its own id"},
    [CP_PROBLEM_MISSING_IMAGE] = {"missing_image", "restore the file, or name its folder with --images"},
    [CP_PROBLEM_MOVED_IMAGE] = {"moved_image", "correct its file_name"},
    [CP_PROBLEM_BAD_IMAGE] = {"bad_image", "replace the file"},
    [CP_PROBLEM_WRONG_SIZE] = {"wrong_size",
                               "use the image that was labelled, or give --wrong-size scale or keep"},
    [CP_PROBLEM_UNKNOWN_IMAGE] = {"unknown_image", "list the image, or correct image_id"},
    [CP_PROBLEM_UNKNOWN_CATEGORY] = {"unknown_category", "list the category, or correct category_id"},
    [CP_PROBLEM_BAD_MASK] = {"bad_mask", "draw or export the mask again"},
    [CP_PROBLEM_FRAGMENT] = {"polygon_fragment", "remove the fragment"},
    [CP_PROBLEM_BAD_BOX] = {"bad_box", "set bbox to [x, y, width, height]"},
    [CP_PROBLEM_EMPTY_OBJECT] = {"empty_object", "draw it again or remove it"},
    [CP_PROBLEM_ONLY_CROWDS] = {"only_crowds", "--crowds-as-instances reads them as instances"},
    [CP_PROBLEM_UNLISTED_CLASS] = {"unlisted_class", "list those too if they should be learnt"},
    [CP_PROBLEM_BAD_SEG_MAP] = {"bad_seg_map", "correct the map"},
    [CP_PROBLEM_BOX_MISMATCH] = {"box_mismatch", "set bbox to the mask's [x, y, width, height]"},
    [CP_PROBLEM_NOT_PIXELS] = {"not_pixels", "multiply the coordinates by the image's width and height"},
    [CP_PROBLEM_BAD_ENCODING] = {"bad_encoding", "save the file as UTF-8"},
    [CP_PROBLEM_NARROW_RANGE] = {"narrow_range", "state the camera's depth with --bit-depth"},
    [CP_PROBLEM_REPEATED] = {"repeated_annotation", "remove it, as `cocoprep check --fix` does"},
    [CP_PROBLEM_EMPTY_MASK] = {"empty_mask", "draw it at least a pixel wide, or remove it"},
    [CP_PROBLEM_RLE_ORDER] = {"rle_order", "flatten masks down the columns, with order=\"F\" in NumPy"},
    [CP_PROBLEM_BAD_LABEL_FILE] = {"bad_label_file", "mend the file, or export it again"},
    [CP_PROBLEM_MISSING_LABELS] = {"missing_labels", "label it, with a file of no objects if it has none"},
    [CP_PROBLEM_BAD_KEYPOINTS] = {"bad_keypoints", "list x, y and the visibility of each, for at most 1000"},
    [CP_NOTE_PLACEHOLDER] = {"placeholder_category", "a list of classes without it leaves it out"},
    [CP_NOTE_OTHER_SIZE] = {"other_size", "`cocoprep check --fix` writes them so"},
    [CP_NOTE_SHARED_FILE] = {"shared_file", "unless that is meant, list each file once"},
    [CP_NOTE_UNUSED_CHANNELS] = {"unused_channels", "--channels chooses others"},
    [CP_NOTE_CHOSEN_SOURCE] = {"chosen_source", "--split chooses another"},
    [CP_NOTE_BACKGROUND] = {"background_image", "remove any that hold objects, or label them"},
    [CP_NOTE_BINARY_MASK] = {"binary_mask", "give each object its own number to keep those that touch apart"},
    [CP_NOTE_REGION] = {"region", "give it a class if it is an object"},
    [CP_NOTE_SIMILAR_CLASSES] = {"similar_classes", "spell them alike if they are one"},
};

const char *cp_problem_name(cp_problem_kind kind)
{
    return kinds[kind].name;
}

static void end_message(cp_problems *problems, cp_problem_kind kind, size_t start)
{
    cp_buffer_add(&problems->text, "", 1);
    problems->text.failed |= !CP_GROW(problems->items, problems->capacity, problems->count + 1);
    if (problems->text.failed)
        return;
    cp_make_printable(problems->text.data + start);
    problems->items[problems->count++] = (cp_problem){kind, start};
}

void cp_problem_add(cp_problems *problems, cp_problem_kind kind, const char *file, const char *remedy,
                    const char *format, ...)
{
    char what[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    size_t start = problems->text.length;
    cp_buffer_printf(&problems->text, "%s: %s; %s", file, what, remedy ? remedy : kinds[kind].remedy);
    end_message(problems, kind, start);
}

void cp_problem_add_whole(cp_problems *problems, cp_problem_kind kind, const char *message)
{
    size_t start = problems->text.length;
    cp_buffer_text(&problems->text, message);
    end_message(problems, kind, start);
}

void cp_problems_append(cp_problems *to, const cp_problems *from)
{
    to->text.failed |= from->text.failed;
    for (size_t i = 0; i < from->count; i++)
        cp_problem_add_whole(to, from->items[i].kind, cp_problem_message(from, i));
}

size_t cp_problems_of_kind(const cp_problems *problems, cp_problem_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < problems->count; i++)
        count += problems->items[i].kind == kind;
    return count;
}

void cp_problems_warn(const cp_problems *problems, cp_warn_fn warn, void *user)
{
    for (cp_problem_kind kind = 0; kind < CP_PROBLEM_KINDS; kind++) {
        size_t count = 0;
        for (size_t i = 0; i < problems->count; i++)
            if (problems->items[i].kind == kind && count++ < CP_PROBLEM_EXAMPLES)
                cp_warn(warn, user, "%s", cp_problem_message(problems, i));
        if (count > CP_PROBLEM_EXAMPLES)
            cp_warn(warn, user,
                    "and %zu more of this kind (%s, %zu in all); `cocoprep check --json` lists them all",
                    count - CP_PROBLEM_EXAMPLES, cp_problem_name(kind), count);
    }
}

void cp_problems_free(cp_problems *problems)
{
    free(problems->items);
    cp_buffer_free(&problems->text);
}
