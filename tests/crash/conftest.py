import pytest

from buscheck.stepping import gate


@pytest.fixture
def controller():
    if reason := gate.unavailable():
        pytest.skip(reason)
