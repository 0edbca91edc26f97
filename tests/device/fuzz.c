/* A libFuzzer target for the kit. Beyond what the sanitizers catch, it checks what the kit promises:
 * callbacks get arguments within bounds, a line gets at most one reply, and no input spoils the next line. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "buscheck.h"

enum { BATCH_LIMIT = 16 };

static char sent[1024];
static size_t sent_length;

static void on_send(void *context, const char *bytes, size_t count)
{
    (void)context;
    assert(count <= sizeof sent - sent_length);
    memcpy(sent + sent_length, bytes, count);
    sent_length += count;
}

static void on_reboot(void *context) { (void)context; }

static uint64_t on_append(void *context, const buscheck_message *message)
{
    uint64_t sum = 0;
    (void)context;
    assert(message->length <= BUSCHECK_MAX_TEXT);
    for (uint32_t i = 0; i < message->length; i++) sum += (uint8_t)message->text[i];
    return sum;
}

static int on_read(void *context, uint64_t seq, uint8_t record[BUSCHECK_RECORD_BYTES])
{
    (void)context;
    memset(record, (uint8_t)seq, BUSCHECK_RECORD_BYTES);
    return seq != 0;
}

static uint64_t on_refusals(void *context) { return context == NULL; }

static const uint64_t *on_batch(void *context, const buscheck_batch *batch)
{
    static uint64_t seqs[BATCH_LIMIT];
    assert(batch->count <= BATCH_LIMIT && batch->writer_count <= BUSCHECK_MAX_WRITERS);
    for (uint32_t i = 0; i < batch->count; i++) {
        buscheck_message message;
        buscheck_batch_message(batch, i, &message);
        seqs[i] = on_append(context, &message);
    }
    return seqs;
}

static void feed(buscheck_kit *kit, uint8_t byte)
{
    sent_length = 0;
    buscheck_feed(kit, byte);
    if (!sent_length) return;
    assert(byte == '\n' || byte == '\r');
    assert(!memcmp(sent, "{\"id\":", 6) && memchr(sent, '\n', sent_length) == sent + sent_length - 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const buscheck_device device = {"a\"b", "1", 64, NULL, on_send, on_reboot, on_append, on_read,
                                           on_refusals, 1, BATCH_LIMIT, on_batch};
    static const char request[] = "\n{\"id\":90,\"op\":\"device.append\",\"text\":\"0102\"}\n";
    static const char reply[] = "{\"id\":90,\"ok\":true,\"seq\":\"0000000000000003\"}\n";
    /* On the heap, so that the address sanitizer guards both of its ends. */
    buscheck_kit *kit = malloc(sizeof *kit);
    sent_length = 0;
    buscheck_start(kit, &device);
    for (size_t i = 0; i < size; i++) feed(kit, data[i]);
    for (size_t i = 0; request[i]; i++) feed(kit, (uint8_t)request[i]);
    assert(sent_length == sizeof reply - 1 && !memcmp(sent, reply, sent_length));
    free(kit);
    return 0;
}
