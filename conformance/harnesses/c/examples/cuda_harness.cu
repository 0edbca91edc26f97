/* Runs a device bus on the GPU, one thread for each message, and answers on the standard streams. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buscheck.h"
#include "cuda_bus.cuh"

/* Build with -DBUS_ONLY=0 if your bus writes other types of record while it is under test. */
#ifndef BUS_ONLY
#define BUS_ONLY 1
#endif

namespace {

constexpr unsigned BATCH_LIMIT = 256;
constexpr unsigned BLOCK_THREADS = 64; /* so that a batch spans both warps and blocks */

/* What the host and the kernels pass each other, in managed memory. */
struct Exchange {
    buscheck_batch batch;
    char text[BUSCHECK_MAX_TEXT];
    uint64_t results[BATCH_LIMIT];
    uint8_t record[BUSCHECK_RECORD_BYTES];
} *exchange;

__global__ void append_kernel(Exchange *shared)
{
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= shared->batch.count) return;
    buscheck_message m;
    buscheck_batch_message(&shared->batch, index, &m);
    shared->results[index] = aotx_bus_append(m.writer, m.kind, m.provenance, m.text, m.length, m.re_seq,
                                             m.corrects_seq, m.score, m.tick);
}

__global__ void read_kernel(Exchange *shared)
{
    const unsigned char *record = harness_record(shared->results[0]);
    shared->results[0] = record != nullptr;
    if (record) memcpy(shared->record, record, BUSCHECK_RECORD_BYTES);
}

__global__ void reboot_kernel(Exchange *) { harness_reboot(); }

__global__ void refusals_kernel(Exchange *shared) { shared->results[0] = harness_refusals(); }

/* A failed kernel spoils the CUDA context, so the program ends. The suite reports it and starts another. */
void check(cudaError_t status)
{
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
    exit(1);
}

const uint64_t *launch(void (*kernel)(Exchange *), unsigned blocks = 1, unsigned threads = 1)
{
    kernel<<<blocks, threads>>>(exchange);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    return exchange->results;
}

const uint64_t *on_batch(void *, const buscheck_batch *batch)
{
    memcpy(exchange->text, batch->first.text, batch->first.length);
    exchange->batch = *batch;
    exchange->batch.first.text = exchange->text;
    return launch(append_kernel, (batch->count + BLOCK_THREADS - 1) / BLOCK_THREADS, BLOCK_THREADS);
}

uint64_t on_append(void *, const buscheck_message *message)
{
    const buscheck_batch one = {*message, 1, 1, {message->writer}};
    return *on_batch(nullptr, &one);
}

int on_read(void *, uint64_t seq, uint8_t record[BUSCHECK_RECORD_BYTES])
{
    exchange->results[0] = seq;
    if (!*launch(read_kernel)) return 0;
    memcpy(record, exchange->record, BUSCHECK_RECORD_BYTES);
    return 1;
}

void on_reboot(void *) { launch(reboot_kernel); }

uint64_t on_refusals(void *) { return *launch(refusals_kernel); }

void on_send(void *, const char *bytes, size_t count)
{
    fwrite(bytes, 1, count, stdout);
    if (count && bytes[count - 1] == '\n') fflush(stdout);
}

} // namespace

int main()
{
    const buscheck_device device = {"example-cuda", "1", AOTX_SLOTS, nullptr,
                                    on_send, on_reboot, on_append, on_read, on_refusals,
                                    BUS_ONLY, BATCH_LIMIT, on_batch};
    buscheck_kit kit;
    check(cudaMallocManaged(&exchange, sizeof *exchange));
    buscheck_start(&kit, &device);
    for (int byte; (byte = getchar()) != EOF;) buscheck_feed(&kit, (uint8_t)byte);
    return 0;
}
