/* bus.c as bare-metal firmware for QEMU's lm3s6965evb, a Cortex-M3. It answers on UART0.
 * A real LM3S6965 also needs its clocks, pins and baud rate set. */
#include "callbacks.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x4000C000)
#define UART_FLAGS REGISTER(0x4000C018)
#define UART_LINE_CONTROL REGISTER(0x4000C02C)
#define UART_CONTROL REGISTER(0x4000C030)
#define UART_INTERRUPTS REGISTER(0x4000C038)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_CLEAR_PENDING REGISTER(0xE000E280)

enum { RECEIVE_EMPTY = 1 << 4, TRANSMIT_FULL = 1 << 5, UART_IRQ = 1 << 5 };

static void uart_start(void)
{
    UART_LINE_CONTROL = 0x70; /* 8 bits, with FIFOs */
    UART_CONTROL = 0x301;     /* on, in both directions */
    UART_INTERRUPTS = 0x50;   /* on receiving */
    /* A masked interrupt still ends `wfi`, so no handler is needed. */
    __asm__ volatile("cpsid i");
    NVIC_ENABLE = UART_IRQ;
}

static uint8_t uart_receive(void)
{
    while (UART_FLAGS & RECEIVE_EMPTY) {
        __asm__ volatile("wfi");
        NVIC_CLEAR_PENDING = UART_IRQ;
    }
    return (uint8_t)UART_DATA;
}

static void on_send(void *context, const char *bytes, size_t count)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        while (UART_FLAGS & TRANSMIT_FULL) {}
        UART_DATA = (uint8_t)bytes[i];
    }
}

static const buscheck_device device = {
    .name = "example-firmware", .version = "1", .slots = BUS_SLOTS,
    .send = on_send, .reboot = on_reboot, .append = on_append, .read = on_read, .refusals = on_refusals,
    .bus_only = 1,
};

static void run(void)
{
    static const char banner[] = "example firmware, booting\r\n";
    static buscheck_kit kit;
    uart_start();
    on_send(NULL, banner, sizeof banner - 1);
    buscheck_start(&kit, &device);
    for (;;) buscheck_feed(&kit, uart_receive());
}

/* ---- Start-up. The symbols come from firmware.ld. ---- */

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

void on_reset(void)
{
    const uint32_t *from = data_image;
    for (uint32_t *word = data_start; word != data_end; word++) *word = *from++;
    for (uint32_t *word = bss_start; word != bss_end; word++) *word = 0;
    run();
}

static void on_fault(void)
{
    static const char words[] = "hard fault\r\n";
    on_send(NULL, words, sizeof words - 1);
    UART_INTERRUPTS = 0;
    for (;;) {
        NVIC_CLEAR_PENDING = UART_IRQ;
        __asm__ volatile("wfi");
    }
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, on_reset, on_fault, on_fault};
