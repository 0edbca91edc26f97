/* bus.c as a POSIX program. It answers on its standard streams or, given a port, on 127.0.0.1.
 * Port 0 takes a free one. The address is printed once the program listens. */
#define _POSIX_C_SOURCE 200809L

#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "callbacks.h"

#ifndef TIMES
#define TIMES 16000000 /* the most appends that one thread of a batch makes: lower it for a slow bus */
#endif

enum { THREADS = 64 };

static const buscheck_batch *current;
static uint64_t seqs[THREADS];
static uint32_t arrived;

static void die(const char *what)
{
    perror(what);
    exit(1);
}

static void on_send(void *output, const char *bytes, size_t count)
{
    fwrite(bytes, 1, count, output);
    if (count && bytes[count - 1] == '\n') fflush(output);
}

static void *append_one(void *result)
{
    uint64_t *seq = result;
    buscheck_message message;
    buscheck_batch_message(current, (uint32_t)(seq - seqs), &message);
    /* Threads that spin at the start overlap far more often than threads that are woken in turn. */
    __atomic_add_fetch(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < current->count) sched_yield();
    for (uint32_t i = 0; i < current->times; i++) *seq = on_append(NULL, &message);
    return NULL;
}

static const uint64_t *on_batch(void *context, const buscheck_batch *batch)
{
    pthread_t threads[THREADS];
    (void)context;
    current = batch;
    arrived = 0;
    for (uint32_t i = 0; i < batch->count; i++)
        if (pthread_create(&threads[i], NULL, append_one, &seqs[i])) die("pthread_create");
    for (uint32_t i = 0; i < batch->count; i++) pthread_join(threads[i], NULL);
    return seqs;
}

static void serve(FILE *input, FILE *output)
{
    const buscheck_device device = {
        .name = "example-host", .version = "1", .slots = BUS_SLOTS, .context = output,
        .send = on_send, .reboot = on_reboot, .append = on_append, .read = on_read, .refusals = on_refusals,
        .bus_only = 1, .batch_limit = THREADS, .batch = on_batch, .times_limit = TIMES,
    };
    buscheck_kit kit;
    buscheck_start(&kit, &device);
    for (int byte; (byte = getc(input)) != EOF;) buscheck_feed(&kit, (uint8_t)byte);
}

static void serve_port(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(listener, (struct sockaddr *)&address, size) || listen(listener, 4) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        die("cannot listen");
    printf("127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    signal(SIGPIPE, SIG_IGN);
    for (;;) {
        int connection = accept(listener, NULL, NULL);
        if (connection < 0) die("accept");
        FILE *input = fdopen(connection, "r"), *output = fdopen(dup(connection), "w");
        if (!input || !output) die("fdopen");
        serve(input, output);
        fclose(input);
        fclose(output);
    }
}

int main(int count, char **words)
{
    if (count == 1) {
        serve(stdin, stdout);
        return 0;
    }
    char *end;
    long port = strtol(words[1], &end, 10);
    if (count > 2 || end == words[1] || *end || port < 0 || port > 65535) {
        fprintf(stderr, "usage: %s [PORT]\n", words[0]);
        return 2;
    }
    serve_port((uint16_t)port);
}
