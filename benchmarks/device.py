"""The device profile's speed over each link, and the C kit's size on a Cortex-M3."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from buscheck.aotx.device.scenarios.kit import SOURCES

QEMU = ["qemu-system-arm", "-M", "lm3s6965evb", "-display", "none", "-nic", "none", "-serial", "pty"]


@contextmanager
def serving(words: list[str], address: str) -> Iterator[str]:
    """Starts a server, and gives the address in its first line."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, text=True, **pipes) as server:
        try:
            yield re.findall(address, server.stdout.readline())[0]
        finally:
            server.kill()


def measure(name: str, target: list[str], budget: str, scratch: str) -> None:
    words = ["run", *target, "--profile=device", f"--budget={budget}", "--seed=1", "--jobs=1"]
    start = time.perf_counter()
    command = [sys.executable, "-m", "buscheck", *words, f"--json={scratch}/report.json"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    appends = json.loads(Path(scratch, "report.json").read_bytes())["figures"]["appends"]
    print(f"{name:32} {seconds:6.1f} s {appends:9,} appends")


def kit_size(scratch: str) -> None:
    Path(scratch, "use.c").write_text(f'#include "{SOURCES}/buscheck.c"\nbuscheck_kit kit;\n')
    flags = ["-std=c99", "-Os", "-mcpu=cortex-m3", "-mthumb", "-ffreestanding", "-fstack-usage"]
    subprocess.run(["arm-none-eabi-gcc", *flags, "-c", "use.c"], check=True, cwd=scratch)
    sizes = subprocess.check_output(["arm-none-eabi-size", "use.o"], cwd=scratch)
    code, data, zeroed = map(int, sizes.split()[6:9])
    stack = sum(map(int, re.findall(r"\t(\d+)\t", Path(scratch, "use.su").read_text())))
    print(f"kit at -Os: {code + data:,} bytes of flash, {data + zeroed} of RAM, and at most {stack} of stack")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", choices=["quick", "default", "deep"], default="quick")
    budget = parser.parse_args().budget
    with tempfile.TemporaryDirectory() as scratch:
        make = ["make", "-s", "-C", str(SOURCES / "examples"), f"OUT={scratch}"]
        measure("reference", [], budget, scratch)
        subprocess.run([*make, "host"], check=True)
        measure("C example, standard streams", ["--harness", f"{scratch}/host"], budget, scratch)
        with serving([f"{scratch}/host", "0"], r"\S+") as address:
            measure("C example, TCP", ["--tcp", address], budget, scratch)
        if not (shutil.which("arm-none-eabi-gcc") and shutil.which(QEMU[0])):
            sys.exit("the other figures need arm-none-eabi-gcc and qemu-system-arm")
        subprocess.run([*make, "firmware"], check=True)
        with serving([*QEMU, "-kernel", f"{scratch}/firmware.elf"], r"/dev/\S+") as port:
            measure("Cortex-M3 in QEMU, serial", ["--serial", port], budget, scratch)
        kit_size(scratch)


if __name__ == "__main__":
    main()
