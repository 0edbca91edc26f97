/* An aotx bus append in CUDA, written from the rules that `buscheck rules` lists. */
#include <stdint.h>

#include "cuda_bus.cuh"

namespace {

constexpr unsigned SYSTEM_WRITERS = 4, FIRST_AGENT = 1024, TEXT_BYTES = 160, RING_RECORDS = 256;
constexpr unsigned FINDING = 1, RANK = 2, LAST_KIND = 7, LAST_PROVENANCE = 4;

/* A GPU is little-endian and no field needs padding, so this is the record's layout. */
struct Record {
    uint32_t magic;
    uint16_t layout, header_bytes;
    uint64_t boot, tick, seq, timer;
    uint32_t writer;
    uint8_t record_class, type;
    uint16_t flags;
    uint32_t body_bytes, zero[3];

    uint8_t kind, provenance;
    uint16_t reserved;
    uint32_t count;
    uint64_t re_seq, corrects_seq;
    float score;
    uint32_t text_bytes;
    char text[TEXT_BYTES];
};
static_assert(sizeof(Record) == 256, "a record fills its slot");

__device__ Record ring[RING_RECORDS];
__device__ unsigned int counts[FIRST_AGENT + AOTX_SLOTS];
__device__ unsigned long long boot, last_seq, refusals;

__device__ bool is_valid(unsigned writer, unsigned kind, unsigned provenance)
{
    if (writer >= SYSTEM_WRITERS && (writer < FIRST_AGENT || writer >= FIRST_AGENT + AOTX_SLOTS)) return false;
    if (kind == FINDING) return provenance >= 1 && provenance <= LAST_PROVENANCE;
    return kind > FINDING && kind <= LAST_KIND && provenance == 0;
}

} // namespace

__device__ unsigned long long aotx_bus_append(unsigned int writer, unsigned int kind, unsigned int provenance,
                                              const char *text, unsigned int length, unsigned long long re_seq,
                                              unsigned long long corrects_seq, float score,
                                              unsigned long long tick)
{
    if (!is_valid(writer, kind, provenance)) {
        atomicAdd(&refusals, 1ull);
        return 0;
    }
    Record record = {};
    record.magic = 0x58544F41; /* "AOTX" */
    record.layout = 1;
    record.header_bytes = 64;
    record.boot = boot;
    record.tick = tick;
    record.writer = writer;
    record.record_class = 2; /* B */
    record.type = 12;        /* BUS */
    record.kind = (uint8_t)kind;
    record.provenance = (uint8_t)provenance;
    record.re_seq = re_seq;
    record.corrects_seq = corrects_seq;
    record.score = kind == RANK ? score : 0.0f;
    record.text_bytes = length < TEXT_BYTES ? length : TEXT_BYTES;
    record.body_bytes = 32 + record.text_bytes;
    for (unsigned i = 0; i < record.text_bytes; i++) record.text[i] = text[i];
    record.count = atomicAdd(&counts[writer], 1u) + 1;
    record.seq = atomicAdd(&last_seq, 1ull) + 1;
    ring[record.seq % RING_RECORDS] = record;
    return record.seq;
}

__device__ void harness_reboot()
{
    for (unsigned i = 0; i < FIRST_AGENT + AOTX_SLOTS; i++) counts[i] = 0;
    last_seq = refusals = 0;
    boot++;
}

__device__ const unsigned char *harness_record(unsigned long long seq)
{
    if (seq == 0 || seq > last_seq || last_seq - seq >= RING_RECORDS) return nullptr;
    return reinterpret_cast<const unsigned char *>(&ring[seq % RING_RECORDS]);
}

__device__ unsigned long long harness_refusals() { return refusals; }
