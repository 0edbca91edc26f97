/* The buscheck kit. A request is parsed as it arrives, so no line is stored and none is too long. */
#include "buscheck.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { LINE_START, BEFORE_KEY, IN_KEY, BEFORE_COLON, BEFORE_VALUE, IN_STRING, IN_NUMBER, AFTER_VALUE,
       SKIP_VALUE, SKIP_STRING, COMPLETE, SKIP_LINE };

/* Fields up to F_COUNT are JSON numbers, and the others are strings. */
enum { F_ID, F_WRITER, F_KIND, F_PROVENANCE, F_TIMES, F_COUNT,
       F_OP, F_TEXT, F_WRITERS, F_SCORE, F_RE, F_CORRECTS, F_TICK, F_SEQ, F_SUM, F_OTHER };
static const char *const FIELDS[] = {"id", "writer", "kind", "provenance", "times", "count",
                                     "op", "text", "writers", "score", "re", "corrects", "tick", "seq", "sum"};

enum { V_HELLO, V_OPEN, V_DESCRIBE, V_REBOOT, V_APPEND, V_READ, V_REFUSALS, V_BATCH, V_OTHER, V_NONE };
static const char *const VERBS[] = {"hello", "open", "device.describe", "device.reboot",
                                    "device.append", "device.read", "device.refusals", "device.batch"};

static const char STARTED[] = "{\"event\":\"started\"}\n";

/* The CRC-32 of zlib, a bit at a time, since a table would be a quarter of the kit. */
static uint32_t crc_with(uint32_t crc, uint8_t byte)
{
    crc = ~crc ^ byte;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    return ~crc;
}

/* ---- Replies ---- */

static void put_bytes(buscheck_kit *kit, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) kit->crc = crc_with(kit->crc, (uint8_t)bytes[i]);
    kit->device->send(kit->device->context, bytes, count);
}

static void put(buscheck_kit *kit, const char *text)
{
    size_t count = 0;
    while (text[count]) count++;
    put_bytes(kit, text, count);
}

static void put_byte(buscheck_kit *kit, uint8_t byte)
{
    char digits[2];
    digits[0] = "0123456789abcdef"[byte >> 4];
    digits[1] = "0123456789abcdef"[byte & 15];
    put_bytes(kit, digits, 2);
}

static void put_hex64(buscheck_kit *kit, uint64_t value)
{
    for (int i = 0; i < 8; i++, value <<= 8) put_byte(kit, (uint8_t)(value >> 56));
}

static void put_decimal(buscheck_kit *kit, uint32_t value)
{
    char digits[10];
    size_t first = sizeof digits;
    do digits[--first] = (char)('0' + value % 10);
    while (value /= 10);
    put_bytes(kit, digits + first, sizeof digits - first);
}

static void put_escaped(buscheck_kit *kit, const char *text)
{
    for (; text && *text; text++) {
        if ((uint8_t)*text >= ' ' && *text != '"' && *text != '\\') {
            put_bytes(kit, text, 1);
        } else {
            put(kit, "\\u00");
            put_byte(kit, (uint8_t)*text);
        }
    }
}

/* Replies begin only once the callback has returned, so that a callback may log to the same link. */
static void begin(buscheck_kit *kit, const char *rest)
{
    kit->crc = 0;
    put(kit, "{\"id\":");
    if (kit->id_length) put_bytes(kit, kit->id, kit->id_length);
    else put(kit, "null");
    put(kit, ",\"ok\":");
    put(kit, rest);
}

static void end(buscheck_kit *kit, const char *rest)
{
    put(kit, rest);
    if (kit->sealing) {
        uint32_t sum = kit->crc;
        put(kit, ",\"sum\":\"");
        for (int i = 0; i < 4; i++, sum <<= 8) put_byte(kit, (uint8_t)(sum >> 24));
        put(kit, "\"");
    }
    put(kit, "}\n");
}

static void decline(buscheck_kit *kit, const char *error, const char *detail)
{
    begin(kit, "false,\"error\":\"");
    put(kit, error);
    if (detail) {
        put(kit, "\",\"detail\":\"");
        put(kit, detail);
    }
    end(kit, "\"");
}

static void give_hex64(buscheck_kit *kit, const char *opening, uint64_t value)
{
    begin(kit, opening);
    put_hex64(kit, value);
    end(kit, "\"");
}

/* ---- Verbs ---- */

static void hello(buscheck_kit *kit)
{
    const buscheck_device *device = kit->device;
    begin(kit, "true,\"name\":\"");
    put_escaped(kit, device->name);
    put(kit, "\",\"version\":\"");
    put_escaped(kit, device->version);
    put(kit, "\",\"profiles\":[\"device\"],\"capabilities\":[");
    if (device->batch) put(kit, "\"batch\",");
    if (device->bus_only) put(kit, "\"bus-only\",");
    end(kit, "\"checksum\"]");
}

static void describe(buscheck_kit *kit)
{
    begin(kit, "true,\"slots\":");
    put_decimal(kit, kit->device->slots);
    if (kit->device->batch) {
        put(kit, ",\"batch\":");
        put_decimal(kit, kit->device->batch_limit);
    }
    if (kit->device->batch && kit->device->times_limit) {
        put(kit, ",\"times\":");
        put_decimal(kit, kit->device->times_limit);
    }
    end(kit, "");
}

static void reboot(buscheck_kit *kit)
{
    if (!kit->is_retry) kit->device->reboot(kit->device->context);
    begin(kit, "true");
    end(kit, "");
}

static void append(buscheck_kit *kit)
{
    if (!kit->is_retry) kit->last_seq = kit->device->append(kit->device->context, &kit->request.first);
    if (kit->last_seq) give_hex64(kit, "true,\"seq\":\"", kit->last_seq);
    else decline(kit, "refused", NULL);
}

static void read_record(buscheck_kit *kit)
{
    if (!kit->device->read(kit->device->context, kit->seq, kit->bytes)) {
        decline(kit, "not-held", NULL);
        return;
    }
    begin(kit, "true,\"record\":\"");
    for (size_t i = 0; i < BUSCHECK_RECORD_BYTES; i++) put_byte(kit, kit->bytes[i]);
    end(kit, "\"");
}

static void batch(buscheck_kit *kit)
{
    const buscheck_device *device = kit->device;
    if (!device->batch) {
        decline(kit, "unsupported", NULL);
    } else if (!kit->request.writer_count || !kit->request.count || kit->request.count > device->batch_limit) {
        decline(kit, "broken", "a batch needs writers, and a count within the limit");
    } else if (kit->request.times != 1 && (!kit->request.times || kit->request.times > device->times_limit)) {
        decline(kit, "broken", "a batch's times has to be within the limit");
    } else {
        if (!kit->is_retry) kit->last_seqs = device->batch(device->context, &kit->request);
        begin(kit, "true,\"seqs\":\"");
        for (uint32_t i = 0; i < kit->request.count; i++) put_hex64(kit, kit->last_seqs[i]);
        end(kit, "\"");
    }
}

static void refusals(buscheck_kit *kit)
{
    give_hex64(kit, "true,\"refusals\":\"", kit->device->refusals(kit->device->context));
}

static void unsupported(buscheck_kit *kit) { decline(kit, "unsupported", NULL); }

static void (*const PERFORM[])(buscheck_kit *) = {hello,       reboot,   describe, reboot,     append,
                                                  read_record, refusals, batch,    unsupported};

/* ---- Requests ---- */

static int is_space(uint8_t byte) { return byte == ' ' || byte == '\t'; }
static int is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }

static void reject(buscheck_kit *kit, const char *problem)
{
    if (!kit->problem) kit->problem = problem;
}

static void lose_track(buscheck_kit *kit)
{
    reject(kit, "the request is not a JSON object");
    kit->state = SKIP_LINE;
}

/* The index of the collected word among `words`, or `count` if it is none of them. */
static uint8_t find_word(const buscheck_kit *kit, const char *const *words, size_t count)
{
    uint8_t index = 0;
    for (; index < count; index++) {
        size_t same = 0;
        while (same < kit->length && words[index][same] && words[index][same] == kit->word[same]) same++;
        if (same == kit->length && !words[index][same]) break;
    }
    return index;
}

static void take_letter(buscheck_kit *kit, uint8_t byte)
{
    /* Every known word is shorter than the buffer, so one that fills it matches nothing. */
    if (kit->length < sizeof kit->word) kit->word[kit->length++] = (char)byte;
}

static void take_digit(buscheck_kit *kit, uint8_t byte)
{
    uint32_t digit = (uint32_t)(byte - '0'), so_far = (uint32_t)kit->number;
    if (kit->length++ && !kit->number) {
        reject(kit, "a number starts with a zero");
    } else if (kit->field == F_ID) {
        kit->number |= digit;
        if (kit->id_length < sizeof kit->id) kit->id[kit->id_length++] = (char)byte;
        else reject(kit, "the id is too long");
    } else if (so_far > 429496729u || (so_far == 429496729u && digit > 5)) {
        reject(kit, "a number is over 32 bits");
    } else {
        kit->number = so_far * 10 + digit;
    }
}

static void take_hex_digit(buscheck_kit *kit, uint8_t byte)
{
    uint8_t letter = (uint8_t)(byte | 0x20);
    uint32_t limit = kit->field == F_TEXT      ? 2 * BUSCHECK_MAX_TEXT
                     : kit->field == F_WRITERS ? 8 * BUSCHECK_MAX_WRITERS
                     : kit->field == F_SCORE   ? 8 : 16;
    if (!is_digit(byte) && (letter < 'a' || letter > 'f')) {
        reject(kit, "a value is not hexadecimal");
    } else if (kit->length == limit) {
        reject(kit, "a value is too long");
    } else {
        kit->number = kit->number << 4 | (uint8_t)(is_digit(byte) ? byte - '0' : letter - 'a' + 10);
        if (kit->field == F_TEXT) kit->bytes[kit->length / 2] = (uint8_t)kit->number;
        if (kit->field == F_WRITERS) kit->request.writers[kit->length / 8] = (uint32_t)kit->number;
        kit->length++;
    }
}

static void end_value(buscheck_kit *kit)
{
    buscheck_message *message = &kit->request.first;
    uint32_t low = (uint32_t)kit->number;
    switch (kit->field) {
    case F_OP: kit->verb = find_word(kit, VERBS, COUNT(VERBS)); break;
    case F_WRITER: message->writer = low; break;
    case F_KIND: message->kind = low; break;
    case F_PROVENANCE: message->provenance = low; break;
    case F_TIMES: kit->request.times = low; break;
    case F_COUNT: kit->request.count = low; break;
    case F_RE: message->re_seq = kit->number; break;
    case F_CORRECTS: message->corrects_seq = kit->number; break;
    case F_TICK: message->tick = kit->number; break;
    case F_SEQ: kit->seq = kit->number; break;
    case F_SUM: kit->sum = low; break;
    case F_SCORE: /* copied as bytes, which is defined in both C and C++ */
        for (size_t i = 0; i < sizeof low; i++) ((uint8_t *)&message->score)[i] = ((uint8_t *)&low)[i];
        break;
    case F_TEXT:
        message->length = kit->length / 2;
        if (kit->length % 2) reject(kit, "the text ends in half a byte");
        break;
    case F_WRITERS:
        kit->request.writer_count = kit->length / 8;
        if (kit->length % 8) reject(kit, "each writer needs eight digits");
        break;
    default: break;
    }
    kit->state = AFTER_VALUE;
}

static void after_value(buscheck_kit *kit, uint8_t byte)
{
    if (byte == ',') {
        kit->crc_at_comma = kit->crc;
        kit->state = BEFORE_KEY;
    } else if (byte == '}') {
        kit->state = COMPLETE;
    } else if (!is_space(byte)) {
        lose_track(kit);
    }
}

/* Pass over a field that the kit does not know, whatever it holds. */
static void skip_value(buscheck_kit *kit, uint8_t byte)
{
    if (byte == '"') kit->state = SKIP_STRING;
    else if (byte == '{' || byte == '[') kit->depth++;
    else if ((byte == '}' || byte == ']') && kit->depth) kit->depth--;
    else if ((byte == '}' || byte == ',') && !kit->depth) after_value(kit, byte);
}

static void begin_value(buscheck_kit *kit, uint8_t byte)
{
    kit->length = 0;
    kit->number = 0;
    if (kit->field == F_ID) kit->id_length = 0;
    if (kit->field == F_SUM) kit->has_sum = 1;
    if (kit->field > F_COUNT && kit->field != F_OTHER && byte == '"') {
        kit->state = IN_STRING;
    } else if (kit->field <= F_COUNT && is_digit(byte)) {
        kit->state = IN_NUMBER;
        take_digit(kit, byte);
    } else {
        if (kit->field != F_OTHER) reject(kit, "a field has the wrong type");
        kit->state = SKIP_VALUE;
        skip_value(kit, byte);
    }
}

/* Whether this byte of a string closes it. */
static int closes_string(buscheck_kit *kit, uint8_t byte)
{
    int closes = byte == '"' && !kit->escaped;
    kit->escaped = byte == '\\' && !kit->escaped;
    return closes;
}

static void parse(buscheck_kit *kit, uint8_t byte)
{
    switch (kit->state) {
    case LINE_START:
        if (byte == '{') kit->state = BEFORE_KEY;
        break;
    case BEFORE_KEY:
        kit->length = 0;
        if (byte == '"') kit->state = IN_KEY;
        else if (!is_space(byte)) lose_track(kit);
        break;
    case IN_KEY:
        if (closes_string(kit, byte)) kit->state = BEFORE_COLON;
        else take_letter(kit, byte);
        break;
    case BEFORE_COLON:
        kit->field = find_word(kit, FIELDS, COUNT(FIELDS));
        if (byte == ':') kit->state = BEFORE_VALUE;
        else if (!is_space(byte)) lose_track(kit);
        break;
    case BEFORE_VALUE:
        if (!is_space(byte)) begin_value(kit, byte);
        break;
    case IN_STRING:
        if (closes_string(kit, byte)) end_value(kit);
        else if (kit->field == F_OP) take_letter(kit, byte);
        else take_hex_digit(kit, byte);
        break;
    case IN_NUMBER:
        if (is_digit(byte)) {
            take_digit(kit, byte);
        } else {
            end_value(kit);
            after_value(kit, byte);
        }
        break;
    case AFTER_VALUE: after_value(kit, byte); break;
    case SKIP_VALUE: skip_value(kit, byte); break;
    case SKIP_STRING:
        if (closes_string(kit, byte)) kit->state = SKIP_VALUE;
        break;
    case COMPLETE:
        if (!is_space(byte)) lose_track(kit);
        break;
    default: break;
    }
}

static void clear_from(buscheck_kit *kit, size_t start)
{
    /* volatile, or the compiler would turn the loop into a call of memset. */
    for (size_t i = start; i < sizeof *kit; i++) ((volatile uint8_t *)kit)[i] = 0;
    kit->request.first.text = (const char *)kit->bytes;
    kit->request.times = 1;
    kit->verb = V_NONE;
}

void buscheck_start(buscheck_kit *kit, const buscheck_device *device)
{
    clear_from(kit, 0);
    kit->device = device;
    put(kit, STARTED);
}

static void answer(buscheck_kit *kit)
{
    int is_intact = kit->state == COMPLETE && kit->field == F_SUM && kit->sum == kit->crc_at_comma;
    if (kit->verb == V_HELLO && !kit->has_sum) kit->sealing = 0;
    if ((kit->sealing || kit->has_sum) && !is_intact) {
        put(kit, "{\"event\":\"damaged\"}\n");
        return;
    }
    /* A request from before a reset can wait in the link's buffer, and may be the one that caused it. */
    if (kit->has_sum && !kit->sealing && kit->verb != V_HELLO && kit->verb != V_OPEN) {
        put(kit, STARTED);
        return;
    }
    kit->is_retry = kit->sealing && kit->sum == kit->last_sum;
    kit->sealing = kit->has_sum;
    kit->last_sum = kit->sum;
    if (kit->state != COMPLETE) reject(kit, "the request is cut short");
    if (kit->problem) decline(kit, "broken", kit->problem);
    else PERFORM[kit->verb](kit);
}

void buscheck_feed(buscheck_kit *kit, uint8_t byte)
{
    if (byte != '\n' && byte != '\r') {
        if (kit->state == LINE_START) kit->crc = 0;
        parse(kit, byte);
        kit->crc = crc_with(kit->crc, byte);
        return;
    }
    /* A line with no `op` is noise, or the echo of a reply. To answer that would start an endless exchange. */
    if (kit->verb != V_NONE) answer(kit);
    clear_from(kit, offsetof(buscheck_kit, request));
}
