"""Gives the interpreters that a script starts, such as `multiprocessing`'s, the same imports.

`warpline run` puts this folder on `PYTHONPATH`, so Python imports this module when it starts.
"""

import contextlib
import importlib
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

if os.environ.get("WARPLINE_ENVIRONMENT") == sys.prefix:
    with contextlib.suppress(ImportError):
        importlib.import_module("warpline_designer.aliases").replace_interface()

# The system may have a module of this name too, which this one must not hide.
_this = sys.modules.pop(__name__)
with contextlib.suppress(ImportError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _this)
