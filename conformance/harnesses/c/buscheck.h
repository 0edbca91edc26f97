/* The buscheck kit: lets the conformance suite drive a device's bus append over any byte stream.
 *
 * Freestanding C99 that also compiles as C++ and CUDA. It uses no heap, no libc and no globals.
 * Fill in a buscheck_device, call buscheck_start once, and pass each received byte to buscheck_feed.
 * Every callback runs inside one of those two calls. */
#ifndef BUSCHECK_H
#define BUSCHECK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define BUSCHECK_INLINE static inline __host__ __device__
#else
#define BUSCHECK_INLINE static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define BUSCHECK_RECORD_BYTES 256
#define BUSCHECK_MAX_TEXT 320 /* more than a record holds: what becomes of the rest is under test */
#define BUSCHECK_MAX_WRITERS 8

/* The arguments of one append. Many are invalid on purpose, so pass them on unchecked. */
typedef struct buscheck_message {
    uint32_t writer, kind, provenance;
    uint32_t length;
    const char *text; /* any bytes, and no terminator */
    float score;
    uint64_t re_seq, corrects_seq, tick;
} buscheck_message;

/* Messages to append at once. buscheck_batch_message gives each of them. */
typedef struct buscheck_batch {
    buscheck_message first;
    uint32_t count;
    uint32_t writer_count;
    uint32_t writers[BUSCHECK_MAX_WRITERS];
    uint32_t times; /* 1, unless the device has a `times_limit` */
} buscheck_batch;

typedef struct buscheck_device {
    const char *name, *version;
    uint32_t slots; /* agent slots in the writer table: 32 to 256 */
    void *context;  /* yours: the first argument of every callback */

    /* Write bytes to the link. A reply comes in several pieces, and the last ends with '\n'. */
    void (*send)(void *context, const char *bytes, size_t count);
    /* Put the bus in the state that it has at boot, and return. Do not reset the board. */
    void (*reboot)(void *context);
    /* Append one message. Return its record sequence, or 0 if the bus refused it. */
    uint64_t (*append)(void *context, const buscheck_message *message);
    /* Copy the record with this sequence and return 1, or return 0 if it is not held.
     * Holding only the newest record is enough. */
    int (*read)(void *context, uint64_t seq, uint8_t record[BUSCHECK_RECORD_BYTES]);
    /* Return the sum of the bus's refusal counters. */
    uint64_t (*refusals)(void *context);

    /* The rest is optional: leave it zero. */

    /* Nonzero if the device writes no other type of record while it is under test. */
    int bus_only;
    /* The largest batch, at least 2. `read` must hold that many records. */
    uint32_t batch_limit;
    /* Append message i on thread i, all at once, and wait for them.
     * Return what each append returned, in an array that lasts until the next callback. */
    const uint64_t *(*batch)(void *context, const buscheck_batch *batch);
    /* If nonzero, each thread of `batch` appends its message `times` over, at most this often, and returns its
     * last result. The ring has to take that many records, though it need hold only the newest. */
    uint32_t times_limit;
} buscheck_device;

/* The kit's whole state. Its fields are private. */
typedef struct buscheck_kit {
    const buscheck_device *device;
    /* These outlast a request, so that a retry gets the same reply and changes nothing. */
    const uint64_t *last_seqs;
    uint64_t last_seq;
    uint32_t last_sum;
    uint8_t sealing;
    /* These are cleared for each line. */
    buscheck_batch request;
    uint32_t crc, crc_at_comma, sum;
    uint8_t has_sum, is_retry;
    uint64_t seq, number;
    const char *problem;
    uint32_t length, depth;
    uint8_t state, field, verb, escaped, id_length;
    char word[20], id[20];
    uint8_t bytes[BUSCHECK_MAX_TEXT];
} buscheck_kit;

/* Call at power-up, or for each new connection. It sends one line, by which the suite notices a reset. */
void buscheck_start(buscheck_kit *kit, const buscheck_device *device);

/* Take one received byte. The byte that ends a request runs it and sends the reply. */
void buscheck_feed(buscheck_kit *kit, uint8_t byte);

/* Message `index` of a batch. Writers take turns, and no two messages have the same tick. */
BUSCHECK_INLINE void buscheck_batch_message(const buscheck_batch *batch, uint32_t index,
                                            buscheck_message *message)
{
    const buscheck_message *first = &batch->first;
    uint32_t skipped = first->length ? index % first->length : 0;
    message->writer = batch->writers[index % batch->writer_count];
    message->kind = first->kind;
    message->provenance = first->provenance;
    message->text = first->text + skipped;
    message->length = first->length - skipped;
    message->score = first->score;
    message->re_seq = first->re_seq;
    message->corrects_seq = first->corrects_seq;
    message->tick = first->tick + index;
}

#ifdef __cplusplus
}
#endif

#endif
