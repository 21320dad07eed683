#include "image/geotiff.h"

#ifdef CP_HAVE_TIFF

enum { PIXEL_SCALE_TAG = 33550, TIEPOINT_TAG = 33922, TRANSFORMATION_TAG = 34264, KEY_DIRECTORY_TAG = 34735 };
enum {
    MODEL_TYPE_KEY = 1024,
    RASTER_TYPE_KEY = 1025,
    GEOGRAPHIC_CRS_KEY = 2048,
    PROJECTED_CRS_KEY = 3072,
    LINEAR_UNITS_KEY = 3076
};
enum {
    MODEL_PROJECTED = 1,
    MODEL_GEOGRAPHIC = 2,
    PIXEL_IS_AREA = 1,
    PIXEL_IS_POINT = 2,
    USER_DEFINED = 32767
};
enum { METRE = 9001, FOOT = 9002, US_SURVEY_FOOT = 9003 };

/* Returns the number of values, or 0. A process that has GDAL loaded counts them in 16 bits. */
static uint32_t read_array(TIFF *tiff, uint32_t tag, TIFFDataType type, const void **values)
{
    const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
    if (!field || TIFFFieldDataType(field) != type || !TIFFFieldPassCount(field))
        return 0;
    uint16_t short_count = 0;
    uint32_t count = 0;
    if (TIFFFieldReadCount(field) == TIFF_VARIABLE2)
        return TIFFGetField(tiff, tag, &count, values) ? count : 0;
    return TIFFGetField(tiff, tag, &short_count, values) ? short_count : 0;
}

/* After a header, each key is four numbers: its id, the tag that has its value or 0, a count and a value. */
static int read_key(TIFF *tiff, int id)
{
    const void *values = NULL;
    uint32_t count = read_array(tiff, KEY_DIRECTORY_TAG, TIFF_SHORT, &values);
    const uint16_t *keys = values;
    for (size_t i = 4; i + 4 <= count; i += 4)
        if (keys[i] == id && keys[i + 1] == 0)
            return keys[i + 3];
    return 0;
}

static bool read_affine(TIFF *tiff, cp_affine *to_map)
{
    const void *values = NULL;
    if (read_array(tiff, TRANSFORMATION_TAG, TIFF_DOUBLE, &values) == 16) {
        const double *m = values;
        *to_map = (cp_affine){.xx = m[0], .xy = m[1], .x0 = m[3], .yx = m[4], .yy = m[5], .y0 = m[7]};
        return true;
    }
    if (read_array(tiff, PIXEL_SCALE_TAG, TIFF_DOUBLE, &values) < 2)
        return false;
    const double *scale = values;
    if (read_array(tiff, TIEPOINT_TAG, TIFF_DOUBLE, &values) < 6)
        return false;
    const double *tie = values; /* column, row, 0, then x, y, z */
    *to_map = (cp_affine){
        .xx = scale[0], .x0 = tie[3] - tie[0] * scale[0], .yy = -scale[1], .y0 = tie[4] + tie[1] * scale[1]};
    return true;
}

/* Eastwards and northwards, on the WGS 84 ellipsoid. */
static cp_point metres_per_degree(double latitude)
{
    const double radius = 6378137;
    const double eccentricity_squared = 6.69437999014e-3;
    double sine = sin(latitude * CP_PI / 180);
    double w = sqrt(1 - eccentricity_squared * sine * sine);
    double degree = radius * CP_PI / 180;
    return (cp_point){degree * cos(latitude * CP_PI / 180) / w,
                      degree * (1 - eccentricity_squared) / (w * w * w)};
}

static cp_unit linear_unit(TIFF *tiff)
{
    int code = read_key(tiff, LINEAR_UNITS_KEY);
    if (code == METRE)
        return (cp_unit){"m"};
    return code == FOOT || code == US_SURVEY_FOOT ? (cp_unit){"ft"} : (cp_unit){"map unit"};
}

bool cp_geotiff_read(TIFF *tiff, const cp_image_info *info, cp_calibration *calibration)
{
    cp_affine map;
    if (!read_affine(tiff, &map) || !isnormal(map.xx * map.yy - map.xy * map.yx) ||
        !isfinite(map.x0 + map.y0))
        return false;
    if (read_key(tiff, RASTER_TYPE_KEY) == PIXEL_IS_POINT)
        map = cp_affine_then(cp_affine_shift(-0.5, -0.5), map);
    bool geographic = read_key(tiff, MODEL_TYPE_KEY) == MODEL_GEOGRAPHIC;
    int code = read_key(tiff, geographic ? GEOGRAPHIC_CRS_KEY : PROJECTED_CRS_KEY);
    calibration->georeference = (cp_georeference){
        .stated = true, .to_map = map, .geographic = geographic, .epsg = code < USER_DEFINED ? code : 0};

    /* An area in square degrees is of no use, so those become metres at the image's centre. */
    cp_point center = cp_affine_apply(map, (cp_point){info->width / 2.0, info->height / 2.0});
    cp_point scale = geographic ? metres_per_degree(center.y) : (cp_point){1, 1};
    calibration->pixel_size[0] = hypot(map.xx * scale.x, map.yx * scale.y);
    calibration->pixel_size[1] = hypot(map.xy * scale.x, map.yy * scale.y);
    calibration->unit = geographic ? (cp_unit){"m"} : linear_unit(tiff);
    return true;
}

static bool write_array(TIFF *tiff, uint32_t tag, TIFFDataType type, size_t count, const void *values)
{
    const TIFFFieldInfo field = {.field_tag = tag,
                                 .field_readcount = TIFF_VARIABLE,
                                 .field_writecount = TIFF_VARIABLE,
                                 .field_type = type,
                                 .field_bit = FIELD_CUSTOM,
                                 .field_oktochange = true,
                                 .field_passcount = true,
                                 .field_name = "GeoTIFF"};
    return TIFFMergeFieldInfo(tiff, &field, 1) == 0 && TIFFSetField(tiff, tag, (int)count, values);
}

bool cp_geotiff_write(TIFF *tiff, const cp_georeference *georeference)
{
    cp_affine map = georeference->to_map;
    bool geographic = georeference->geographic;
    const double matrix[4][4] = {{map.xx, map.xy, 0, map.x0}, {map.yx, map.yy, 0, map.y0}, {0}, {0, 0, 0, 1}};
    const uint16_t keys[4][4] = {
        {1, 1, 0, 3}, /* the version, and the number of keys */
        {MODEL_TYPE_KEY, 0, 1, geographic ? MODEL_GEOGRAPHIC : MODEL_PROJECTED},
        {RASTER_TYPE_KEY, 0, 1, PIXEL_IS_AREA},
        {geographic ? GEOGRAPHIC_CRS_KEY : PROJECTED_CRS_KEY, 0, 1, (uint16_t)georeference->epsg},
    };
    return write_array(tiff, TRANSFORMATION_TAG, TIFF_DOUBLE, 16, matrix) &&
           write_array(tiff, KEY_DIRECTORY_TAG, TIFF_SHORT, 16, keys);
}

#endif
