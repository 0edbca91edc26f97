/* An aotx bus append in freestanding C, written from the rules that `buscheck rules` lists.
 * It stands where your own would: the host and firmware examples test it. */
#ifndef BUS_H
#define BUS_H

#include <stdint.h>

#ifndef BUS_SLOTS
#define BUS_SLOTS 256
#endif

#ifndef BUS_RING_RECORDS
#define BUS_RING_RECORDS 256
#endif

/* Clear the bus and begin a new boot. */
void bus_boot(void);

/* Return the record sequence, or 0 for a refusal. Threads may call it at once. */
uint64_t bus_append(uint32_t writer, uint32_t kind, uint32_t provenance, const char *text, uint32_t length,
                    uint64_t re_seq, uint64_t corrects_seq, float score, uint64_t tick);

/* Copy a record and return 1, or return 0 if the ring does not hold it. */
int bus_read(uint64_t seq, uint8_t copy[256]);

uint64_t bus_refusals(void);

#endif
