# make host | firmware | cuda | selftest        Results go to $(OUT).
OUT = build
SLOTS = 256
BUS = bus.c
CUDA_BUS = cuda_bus.cu
NVCCFLAGS = -Werror all-warnings
ARM_CC = arm-none-eabi-gcc
NVCC = nvcc
CFLAGS = -Os

COMMON = -std=c99 -Wall -Wextra -Werror -pedantic -I. -I.. -DBUS_SLOTS=$(SLOTS)
KIT = ../buscheck.c

# Each build is one short command and depends on the variables above, so it is always run.
.PHONY: host firmware cuda selftest

host: | $(OUT)
	$(CC) $(COMMON) $(CPPFLAGS) $(CFLAGS) -pthread -o $(OUT)/host host.c $(BUS) $(KIT)

firmware: | $(OUT)
	$(ARM_CC) $(COMMON) $(CFLAGS) -mcpu=cortex-m3 -mthumb -ffreestanding -nostdlib -DBUS_RING_RECORDS=16 \
		-T firmware.ld -o $(OUT)/firmware.elf firmware.c $(BUS) $(KIT)

cuda: | $(OUT)
	$(NVCC) $(NVCCFLAGS) -rdc=true -I. -I.. -DAOTX_SLOTS=$(SLOTS) \
		-o $(OUT)/cuda cuda_harness.cu $(CUDA_BUS) $(KIT)

# Needs ../buscheck_vectors.h, which `buscheck export` writes.
selftest: | $(OUT)
	$(CC) $(COMMON) $(CFLAGS) -o $(OUT)/selftest selftest.c $(BUS)

$(OUT):
	mkdir -p $@
