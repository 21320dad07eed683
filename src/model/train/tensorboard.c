#include "model/train/tensorboard.h"

#include <string.h>
#include <time.h>

/* A record is its length in 8 bytes, a CRC of those, the Event, and a CRC of that. All is little-endian. */
enum { LENGTH_BYTES = 8, CRC_BYTES = 4, HEADER_BYTES = LENGTH_BYTES + CRC_BYTES, MOST_EVENT_BYTES = 4096 };

/* A field's key is its number times 8, plus its wire type. The numbers are those of TensorFlow's event.proto
 * and summary.proto. */
enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
enum {
    EVENT_WALL_TIME = 1 * 8 + FIXED64,
    EVENT_STEP = 2 * 8 + VARINT,
    EVENT_FILE_VERSION = 3 * 8 + BYTES,
    EVENT_SUMMARY = 5 * 8 + BYTES,
    SUMMARY_VALUE = 1 * 8 + BYTES,
    VALUE_TAG = 1 * 8 + BYTES,
    VALUE_SIMPLE = 2 * 8 + FIXED32,
};

#define TRAINING_GROUP "train/"
#define VALIDATION_GROUP "val/"

/* CRC-32C, rotated and offset as TFRecord asks. zlib has only the other polynomial. */
static uint32_t masked_crc(const void *bytes, size_t length)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < length; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? crc >> 1 ^ 0x82f63b78U : crc >> 1;
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

/* ---- Writing ---- */

static void add_varint(cp_buffer *out, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)(value < 128 ? value : value | 128);
        cp_buffer_add(out, &byte, 1);
        value >>= 7;
    } while (value);
}

static void add_bytes(cp_buffer *out, int key, const char *bytes, size_t length)
{
    add_varint(out, (uint64_t)key);
    add_varint(out, length);
    cp_buffer_add(out, bytes, length);
}

/* Frees the message. */
static void add_message(cp_buffer *out, int key, cp_buffer *message)
{
    out->failed |= message->failed;
    add_bytes(out, key, cp_buffer_string(message), message->length);
    cp_buffer_free(message);
}

static void add_scalar(cp_buffer *summary, const char *group, const char *name, double number)
{
    char tag[64];
    snprintf(tag, sizeof tag, "%s%s", group, name);
    float single = (float)number;
    cp_buffer value = {0};
    add_bytes(&value, VALUE_TAG, tag, strlen(tag));
    add_varint(&value, VALUE_SIMPLE);
    cp_buffer_add(&value, &single, sizeof single);
    add_message(summary, SUMMARY_VALUE, &value);
}

/* Frees the content. */
static void make_record(cp_buffer *record, int64_t step, int key, cp_buffer *content)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double wall_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    cp_buffer_cut(record, 0);
    cp_buffer_add(record, (char[HEADER_BYTES]){0}, HEADER_BYTES);
    add_varint(record, EVENT_WALL_TIME);
    cp_buffer_add(record, &wall_time, sizeof wall_time);
    add_varint(record, EVENT_STEP);
    add_varint(record, (uint64_t)step);
    add_message(record, key, content);
    if (record->failed)
        return;
    uint64_t length = record->length - HEADER_BYTES;
    uint32_t length_crc = masked_crc(&length, LENGTH_BYTES);
    uint32_t event_crc = masked_crc(record->data + HEADER_BYTES, length);
    memcpy(record->data, &length, LENGTH_BYTES);
    memcpy(record->data + LENGTH_BYTES, &length_crc, CRC_BYTES);
    cp_buffer_add(record, &event_crc, CRC_BYTES);
}

void cd_version_record(cp_buffer *record)
{
    cp_buffer version = {0};
    cp_buffer_text(&version, "brain.Event:2");
    make_record(record, 0, EVENT_FILE_VERSION, &version);
}

void cd_step_record(cp_buffer *record, const cd_step *step)
{
    cp_buffer summary = {0};
    add_scalar(&summary, TRAINING_GROUP, "loss", step->loss);
    for (size_t i = 0; i < step->loss_count; i++)
        add_scalar(&summary, TRAINING_GROUP, step->loss_names[i], step->losses[i]);
    add_scalar(&summary, TRAINING_GROUP, "lr", step->learning_rate);
    add_scalar(&summary, TRAINING_GROUP, "grad_norm", step->grad_norm);
    make_record(record, step->step, EVENT_SUMMARY, &summary);
}

void cd_scores_record(cp_buffer *record, int64_t step, const cd_scores *scores)
{
    const cp_counting *counting = &scores->details->counting;
    const cp_rotated_scores *rotated = scores->details->rotated;
    const struct {
        const char *name;
        double value;
    } figures[] = {
        {"bbox_mAP", scores->bbox[0]},
        {"bbox_mAP_50", scores->bbox[1]},
        {"segm_mAP", scores->segm[0]},
        {"segm_mAP_50", scores->segm[1]},
        {"rotated_mAP", rotated ? rotated->ap : -1},
        {"rotated_mAP_50", rotated ? rotated->ap50 : -1},
        {"threshold", counting->threshold},
        {"precision", counting->precision},
        {"recall", counting->recall},
        {"f1", counting->f1},
        {"count_error", counting->count_error},
        {"pq", counting->pq},
        {"sa50", counting->sa50},
        {"msa", counting->msa},
    };
    cp_buffer summary = {0};
    for (size_t i = 0; i < CP_COUNT(figures); i++)
        if (figures[i].value >= 0)
            add_scalar(&summary, VALIDATION_GROUP, figures[i].name, figures[i].value);
    make_record(record, step, EVENT_SUMMARY, &summary);
}

/* ---- Reading back ---- */

/* Returns the Event's length, or 0 if the record is cut short or damaged. */
static size_t read_event(FILE *file, uint8_t event[MOST_EVENT_BYTES])
{
    uint64_t length;
    uint32_t length_crc, event_crc;
    bool whole = fread(&length, LENGTH_BYTES, 1, file) && fread(&length_crc, CRC_BYTES, 1, file) &&
                 length <= MOST_EVENT_BYTES && fread(event, length, 1, file) &&
                 fread(&event_crc, CRC_BYTES, 1, file);
    return whole && length_crc == masked_crc(&length, LENGTH_BYTES) && event_crc == masked_crc(event, length)
               ? length
               : 0;
}

/* make_record puts it after the time and the two keys. */
static int64_t step_of(const uint8_t *event, size_t length)
{
    uint64_t step = 0;
    for (size_t at = 2 + sizeof(double), shift = 0; at < length && shift < 63; at++, shift += 7) {
        step |= (uint64_t)(event[at] & 127) << shift;
        if (event[at] < 128)
            break;
    }
    return (int64_t)step;
}

int64_t cd_records_to_keep(FILE *file, int64_t last_step, int64_t last_scored_step)
{
    const char scores_tag[] = VALIDATION_GROUP "threshold";
    uint8_t event[MOST_EVENT_BYTES];
    int64_t kept = 0;
    for (size_t length = read_event(file, event); length; length = read_event(file, event)) {
        bool has_scores = memmem(event, length, scores_tag, strlen(scores_tag)) != NULL;
        if (step_of(event, length) > (has_scores ? last_scored_step : last_step))
            break;
        kept += (int64_t)(HEADER_BYTES + length + CRC_BYTES);
    }
    return kept;
}
