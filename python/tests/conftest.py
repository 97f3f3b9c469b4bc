"""Keeps the tests away from the user's home folder and keys, and gives them a model server."""

import os
import signal
import tempfile

import pytest
from provider import Provider

# Not in a fixture, since Data Designer reads these when it is first imported.
_HOME = tempfile.TemporaryDirectory(prefix="warpline-home-")
for _name in list(os.environ):
    if _name.endswith("_API_KEY") or _name.startswith(("DATA_DESIGNER_", "HF_", "XDG_")):
        del os.environ[_name]
os.environ.update(
    HOME=_HOME.name,
    DATA_DESIGNER_HOME=os.path.join(_HOME.name, ".data-designer"),
    HF_HUB_DISABLE_TELEMETRY="1",
    NEMO_TELEMETRY_ENABLED="false",
)

# A shell starts a background job with SIGINT ignored. The scripts that tests interrupt would
# inherit that, whereas they do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_unconfigure():
    _HOME.cleanup()


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
