#include "image/tiff_description.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_tree.h"
#include "base/numbers.h"

static long read_count(const char *text)
{
    long count = text ? strtol(text, NULL, 10) : 1;
    return CP_CLAMP(count, 1, INT32_MAX);
}

/* ---- ImageJ: lines of key=value ---- */

static long imagej_count(const char *description, const char *line_start)
{
    const char *line = strstr(description, line_start);
    return read_count(line ? line + strlen(line_start) : NULL);
}

static cp_tiff_axes read_imagej(const char *description)
{
    cp_tiff_axes axes = {.channel_pages = imagej_count(description, "\nchannels="),
                         .slices = imagej_count(description, "\nslices="),
                         .frames = imagej_count(description, "\nframes=")};
    if (axes.channel_pages == 1 && axes.slices == 1 && axes.frames == 1)
        axes.slices = imagej_count(description, "\nimages=");
    return axes;
}

/* ---- tifffile: {"shape": [2, 512, 512], "axes": "CYX"} ---- */

static cp_tiff_axes read_tifffile(const char *description, int samples)
{
    cp_tiff_axes axes = {.channel_pages = 1, .slices = 1, .frames = 1};
    cJSON *tree = NULL;
    if (cp_json_tree_parse(description, strlen(description), "", &tree, NULL) != CP_OK)
        return axes;
    const char *letter = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(tree, "axes"));
    const cJSON *shape = cJSON_GetObjectItemCaseSensitive(tree, "shape");
    for (const cJSON *side = shape ? shape->child : NULL; letter && *letter && side; side = side->next) {
        long count = side->valuedouble >= 1 ? (long)CP_MIN(side->valuedouble, INT32_MAX) : 1;
        if (*letter == 'C' && samples == 1)
            axes.channel_pages = count;
        else if (*letter == 'Z')
            axes.slices = count;
        else if (*letter == 'T')
            axes.frames = count;
        letter++;
    }
    cJSON_Delete(tree);
    return axes;
}

/* ---- OME-XML: the first image's <Pixels SizeC SizeZ SizeT>, and its <TiffData IFD FirstC> ---- */

#ifdef CP_HAVE_EXPAT

#include <expat.h>

typedef struct {
    cp_tiff_axes axes;
    int samples;
    int images;
} ome_reader;

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(*attributes, name) == 0)
            return attributes[1];
    return NULL;
}

static void on_element(void *user, const char *name, const char **attributes)
{
    ome_reader *reader = user;
    const char *prefix_end = strrchr(name, ':');
    name = prefix_end ? prefix_end + 1 : name;
    if (strcmp(name, "Pixels") == 0 && ++reader->images == 1) {
        long pages = read_count(attribute(attributes, "SizeC")) / reader->samples;
        reader->axes.channel_pages = CP_MAX(pages, 1);
        reader->axes.slices = read_count(attribute(attributes, "SizeZ"));
        reader->axes.frames = read_count(attribute(attributes, "SizeT"));
    }
    if (strcmp(name, "TiffData") == 0 && reader->images == 1) {
        const char *page = attribute(attributes, "IFD"), *channel = attribute(attributes, "FirstC");
        if (page && channel && strcmp(page, channel) != 0)
            reader->axes.fault = "its OME channels are out of order, or in other files; save them as one "
                                 "file, as with `bfconvert`";
    }
}

static cp_tiff_axes read_ome(const char *description, int samples)
{
    ome_reader reader = {.axes = {.channel_pages = 1, .slices = 1, .frames = 1}, .samples = samples};
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser) {
        reader.axes.fault = "out of memory for its OME description";
        return reader.axes;
    }
    XML_SetUserData(parser, &reader);
    XML_SetStartElementHandler(parser, on_element);
    /* Broken XML leaves what was read before it. Any pages that it does not explain are refused later. */
    XML_Parse(parser, description, (int)strnlen(description, INT32_MAX), XML_TRUE);
    XML_ParserFree(parser);
    return reader.axes;
}

#else

static cp_tiff_axes read_ome(const char *description, int samples)
{
    (void)description, (void)samples;
    return (cp_tiff_axes){.channel_pages = 1,
                          .slices = 1,
                          .frames = 1,
                          .fault = "its format is OME-TIFF, and this build lacks expat; run `make deps` and "
                                   "build again"};
}

#endif

cp_tiff_axes cp_tiff_read_description(const char *description, int samples)
{
    if (*description == '<' && (strstr(description, "<OME") || strstr(description, ":OME ")))
        return read_ome(description, samples);
    if (strncmp(description, "ImageJ=", 7) == 0 || strncmp(description, "SCIFIO=", 7) == 0)
        return read_imagej(description);
    if (*description == '{')
        return read_tifffile(description, samples);
    return (cp_tiff_axes){.channel_pages = 1, .slices = 1, .frames = 1};
}
