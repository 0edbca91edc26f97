"""A blind fault that was missed at first sight is a regression test once it is mended."""

import shutil

import pytest

from benchmarks.blind import rounds

MENDED = {f"{n}-{fault.id}": fault for n, faults in rounds().items() for fault in faults if fault.mended_by}


@pytest.mark.parametrize("fault", MENDED.values(), ids=MENDED)
def test_a_mended_miss_is_caught(fault, tmp_path, request):
    if (tool := {"node": "node", "c": "make"}.get(fault.target)) and not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    if fault.mended_by.split(".")[1] in ("crash", "race"):
        request.getfixturevalue("controller")
    assert fault.hunt(tmp_path, seed=1, only=fault.mended_by).failures
