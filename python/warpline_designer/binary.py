"""Finds the `warpline` program, which is the engine."""

import os
import shutil
import sysconfig
from pathlib import Path

from .errors import DataDesignerGenerationError


def find_binary() -> Path:
    """The one in `WARPLINE_BINARY`, or else the one that was installed with this package."""
    folders = [
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        *os.get_exec_path(),
    ]
    name = os.environ.get("WARPLINE_BINARY") or "warpline"
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise DataDesignerGenerationError(
            f"cannot find the program `{name}`; install warpline with pip, "
            "or set WARPLINE_BINARY to its path"
        )
    return Path(found).absolute()
