/* The four callbacks that join the kit to bus.c. With your own bus, these are what you write. */
#ifndef CALLBACKS_H
#define CALLBACKS_H

#include "bus.h"
#include "buscheck.h"

static inline void on_reboot(void *context)
{
    (void)context;
    bus_boot();
}

static inline uint64_t on_append(void *context, const buscheck_message *m)
{
    (void)context;
    return bus_append(m->writer, m->kind, m->provenance, m->text, m->length, m->re_seq, m->corrects_seq,
                      m->score, m->tick);
}

static inline int on_read(void *context, uint64_t seq, uint8_t record[BUSCHECK_RECORD_BYTES])
{
    (void)context;
    return bus_read(seq, record);
}

static inline uint64_t on_refusals(void *context)
{
    (void)context;
    return bus_refusals();
}

#endif
