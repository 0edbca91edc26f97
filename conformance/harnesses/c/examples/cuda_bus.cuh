/* What cuda_harness.cu needs of a device bus. To test your own, define these in place of cuda_bus.cu. */
#ifndef CUDA_BUS_CUH
#define CUDA_BUS_CUH

#ifndef AOTX_SLOTS
#define AOTX_SLOTS 256
#endif

/* The function under test. It returns the record sequence, or 0 for a refusal. */
__device__ unsigned long long aotx_bus_append(unsigned int writer, unsigned int kind, unsigned int provenance,
                                              const char *text, unsigned int length, unsigned long long re_seq,
                                              unsigned long long corrects_seq, float score,
                                              unsigned long long tick);

/* These three run on one thread, while no append does. */

/* Put the bus in the state that it has at boot. */
__device__ void harness_reboot();

/* The 256 bytes of a record, or null if it is not held. The newest 256 records must be held. */
__device__ const unsigned char *harness_record(unsigned long long seq);

/* The sum of the refusal counters. */
__device__ unsigned long long harness_refusals();

#endif
