"""Data Designer's Python API on warpline, for scripts and notebooks and not for plugins.

The code is a package of its own, so that this import also works where a plugin project's copy of
the SDK comes first on the path.
"""

from warpline_designer import *  # noqa: F403
