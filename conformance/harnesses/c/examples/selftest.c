/* Checks bus.c against the golden vectors, with no link and no Python. Only `main` needs a libc. */
#include <stdio.h>

#include "buscheck_vectors.h"
#include "callbacks.h"

/* The boot id and the timer are the device's own. */
static int is_free(uint32_t offset) { return (offset >= 8 && offset < 16) || (offset >= 32 && offset < 40); }

static int passes(const buscheck_vector *vector)
{
    on_reboot(NULL);
    for (uint32_t i = 0; i < vector->count; i++) {
        const buscheck_vector_append *expected = &vector->appends[i];
        uint8_t record[BUSCHECK_RECORD_BYTES];
        uint64_t seq = on_append(NULL, &expected->message);
        if (!seq != !expected->record || (seq && !on_read(NULL, seq, record))) return 0;
        for (uint32_t at = 0; at < expected->record_length; at++)
            if (!is_free(at) && record[at] != (uint8_t)expected->record[at]) return 0;
    }
    return 1;
}

int main(void)
{
    int passed = 0, failed = 0;
    for (size_t i = 0; i < BUSCHECK_VECTOR_COUNT; i++) {
        const buscheck_vector *vector = &buscheck_vectors[i];
        if (BUS_SLOTS < vector->least_slots || BUS_SLOTS > vector->most_slots) continue;
        if (passes(vector)) {
            passed++;
        } else {
            failed++;
            printf("%s breaks %s\n", vector->id, vector->rule);
        }
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}
