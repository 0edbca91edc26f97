"""The CUDA example, as far as it can be tested with no GPU, and the code in the guide."""

import re
import shlex

import pytest

from tests.device.builds import EXAMPLES, KIT, make, needs, run
from tests.support import ROOT, assert_passes, run_suite

# CUDA's few words, for a processor that runs a kernel's threads one after another, last first.
WITHOUT_A_GPU = """
#include <stdlib.h>
#define __device__
#define __global__
static struct { unsigned x; } blockIdx, blockDim, threadIdx;
typedef int cudaError_t;
enum { cudaSuccess };
#define cudaGetErrorString(status) ""
#define cudaGetLastError() cudaSuccess
#define cudaDeviceSynchronize() cudaSuccess
template <class T> int cudaMallocManaged(T **to, size_t size) { return !(*to = (T *)malloc(size)); }
template <class T> T atomicAdd(T *to, T more) { return (*to += more) - more; }
#define EACH_THREAD \\
    for (blockDim.x = threads, blockIdx.x = blocks; blockIdx.x--;) for (threadIdx.x = threads; threadIdx.x--;)
"""

GUIDE_GLUE = """
#include <stdio.h>
#include <stdlib.h>
#include "bus.h"
static void uart_write(const char *bytes, size_t count) { fwrite(bytes, 1, count, stdout); }
static uint8_t uart_read(void) { int byte = (fflush(stdout), getchar()); if (byte < 0) exit(0); return byte; }
void serve_buscheck(void);
int main(void) { serve_buscheck(); }
"""


def check(program):
    return run_suite({"harness": shlex.quote(str(program))}, profiles=["device"], kinds=[], strict=True)


@needs("nvcc", "make")
def test_cuda_example_compiles_and_links(tmp_path):
    assert b"aotx_bus_append" in make("cuda", tmp_path).read_bytes()


@needs("g++")
def test_cuda_example_passes_as_plain_cpp(tmp_path):
    source = "".join((EXAMPLES / name).read_text() for name in ("cuda_harness.cu", "cuda_bus.cu"))
    source = WITHOUT_A_GPU + source.replace("kernel<<<blocks, threads>>>", "EACH_THREAD kernel")
    words = ["-I", KIT, "-I", EXAMPLES, "-o", tmp_path / "cuda", "-xc++", "-", KIT / "buscheck.c"]
    run("g++", *words, input=source.encode())
    assert_passes(check(tmp_path / "cuda"))


@needs("cc")
@pytest.mark.parametrize("held", [1, 256])
def test_the_callbacks_in_the_guide_pass(tmp_path, held):
    [callbacks] = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "device.md").read_text(), re.DOTALL)
    words = [
        "-I",
        KIT,
        "-I",
        EXAMPLES,
        "-DBUS_SLOTS=64",
        f"-DBUS_RING_RECORDS={held}",
        "-o",
        tmp_path / "board",
    ]
    run(
        "cc",
        *words,
        KIT / "buscheck.c",
        EXAMPLES / "bus.c",
        "-xc",
        "-",
        input=(GUIDE_GLUE + callbacks).encode(),
    )
    assert_passes(check(tmp_path / "board"))
