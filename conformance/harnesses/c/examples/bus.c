#include "bus.h"

enum { SYSTEM_WRITERS = 4, FIRST_AGENT = 1024, TEXT_BYTES = 160, RECORD_BYTES = 256 };
enum { FINDING = 1, RANK = 2, LAST_KIND = 7, LAST_PROVENANCE = 4 };

static uint32_t counts[SYSTEM_WRITERS + BUS_SLOTS];
static uint8_t ring[BUS_RING_RECORDS][RECORD_BYTES];
static uint64_t boot;
static unsigned long last_seq, refusals; /* as wide as the processor can add atomically */

#define TAKE_NEXT(counter) __atomic_add_fetch(&(counter), 1, __ATOMIC_RELAXED)

static void store(uint8_t *at, int size, uint64_t value)
{
    for (int i = 0; i < size; i++, value >>= 8) at[i] = (uint8_t)value;
}

/* The writer's place in `counts`, or -1 if it has none. */
static int place_of(uint32_t writer)
{
    if (writer < SYSTEM_WRITERS) return (int)writer;
    if (writer < FIRST_AGENT) return -1;
    if (writer - FIRST_AGENT >= BUS_SLOTS) return -1;
    return (int)(writer - FIRST_AGENT) + SYSTEM_WRITERS;
}

static int is_valid(uint32_t kind, uint32_t provenance)
{
    if (kind < FINDING || kind > LAST_KIND) return 0;
    if (kind == FINDING) return provenance >= 1 && provenance <= LAST_PROVENANCE;
    return provenance == 0;
}

static uint32_t bits_of(float score)
{
    union { float number; uint32_t bits; } both;
    both.number = score;
    return both.bits;
}

void bus_boot(void)
{
    for (int i = 0; i < SYSTEM_WRITERS + BUS_SLOTS; i++) counts[i] = 0;
    last_seq = 0;
    refusals = 0;
    boot++;
}

uint64_t bus_append(uint32_t writer, uint32_t kind, uint32_t provenance, const char *text, uint32_t length,
                    uint64_t re_seq, uint64_t corrects_seq, float score, uint64_t tick)
{
    int place = place_of(writer);
    if (place < 0 || !is_valid(kind, provenance)) {
        TAKE_NEXT(refusals);
        return 0;
    }
    if (length > TEXT_BYTES) length = TEXT_BYTES;

    uint32_t count = TAKE_NEXT(counts[place]);
    unsigned long seq = TAKE_NEXT(last_seq);
    uint8_t *record = ring[seq % BUS_RING_RECORDS], *body = record + 64;
    for (int i = 0; i < RECORD_BYTES; i++) record[i] = 0;

    store(record + 0, 4, 0x58544F41); /* "AOTX" */
    store(record + 4, 2, 1);          /* layout */
    store(record + 6, 2, 64);         /* header size */
    store(record + 8, 8, boot);
    store(record + 16, 8, tick);
    store(record + 24, 8, seq);
    store(record + 40, 4, writer);
    store(record + 44, 1, 2);  /* class B */
    store(record + 45, 1, 12); /* BUS */
    store(record + 48, 4, 32 + length);

    store(body + 0, 1, kind);
    store(body + 1, 1, provenance);
    store(body + 4, 4, count);
    store(body + 8, 8, re_seq);
    store(body + 16, 8, corrects_seq);
    store(body + 24, 4, kind == RANK ? bits_of(score) : 0);
    store(body + 28, 4, length);
    for (uint32_t i = 0; i < length; i++) body[32 + i] = (uint8_t)text[i];
    return seq;
}

int bus_read(uint64_t seq, uint8_t copy[256])
{
    if (seq == 0 || seq > last_seq || last_seq - seq >= BUS_RING_RECORDS) return 0;
    for (int i = 0; i < RECORD_BYTES; i++) copy[i] = ring[(unsigned long)seq % BUS_RING_RECORDS][i];
    return 1;
}

uint64_t bus_refusals(void) { return refusals; }
