"""Loads a plugin into the interpreter, for `warpline plugin build`.

A built plugin has no files to import from, and libraries import much inside their functions. So it
carries the sources of the standard library and of the packages that it uses.
"""

import importlib
import importlib.abc
import importlib.util
import os
import sys
import traceback
import zlib
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

PROJECT = "/0/"
_LIBRARY = os.path.dirname(traceback.__file__)
_UNUSED = {"__pycache__", "ensurepip", "idlelib", "test", "tests", "tkinter", "turtledemo"}
_FILE_HINT = "; it can read only the project's files, as `Path(__file__).parent / NAME`"


class LoadError(Exception):
    """The plugin cannot be built. The message is for its author."""


class _Carried(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Modules' sources, compressed in memory."""

    def __init__(self) -> None:
        self.roots = [_LIBRARY]
        self.files: dict[str, bytes] = {}
        self.add(_LIBRARY)

    def add(self, package: str) -> None:
        for folder, inner, names in os.walk(package):
            inner[:] = sorted(set(inner) - _UNUSED)
            for path in (f"{folder}/{name}" for name in sorted(names) if name.endswith(".py")):
                with open(path, "rb") as file:
                    self.files[path] = zlib.compress(file.read(), 1)

    def add_imported_packages(self) -> None:
        """The project's own files are left out: whoever gets the plugin could read them all."""
        for name, module in sorted(sys.modules.items()):
            for folder in getattr(module, "__dict__", {}).get("__path__") or ():
                if "." not in name and _folder_of(folder):
                    self.roots += {os.path.dirname(folder)}.difference(self.roots)
                    self.add(folder)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self.get_filename(fullname):
            return None
        return importlib.util.spec_from_loader(fullname, self)

    def get_filename(self, name: str | None = None) -> str:
        stems = (f"{root}/{str(name).replace('.', '/')}" for root in self.roots)
        paths = (f"{stem}{ending}" for stem in stems for ending in ("/__init__.py", ".py"))
        return next((path for path in paths if path in self.files), "")

    def get_data(self, path: str) -> bytes:
        if path not in self.files:
            raise FileNotFoundError(path)
        return zlib.decompress(self.files[path])


_carried = _Carried()
sys.meta_path.insert(sys.meta_path.index(PathFinder), _carried)


def load(folders: int) -> tuple[ModuleType, list[str]]:
    """Imports `plugin` from the folders `/0`, `/1` and so on. It also lists the files read."""
    opened: set[str] = set()
    is_loading = True

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if is_loading and event == "open" and isinstance(arguments[0], str | os.PathLike):
            opened.add(os.path.abspath(arguments[0]))

    sys.addaudithook(note)
    sys.path[:] = [f"/{number}" for number in range(folders)]
    sys.path_importer_cache.clear()
    sys.pycache_prefix = "/cache"
    try:
        plugin = importlib.import_module("plugin")
    except BaseException as error:
        raise LoadError(_explain(error)) from error
    _carried.add_imported_packages()
    is_loading = False
    sys.path.clear()
    modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    opened.update(str(module.get("__file__")) for module in modules)
    return plugin, sorted(path for path in opened if _folder_of(path) is not None)


def backtrace(error: BaseException) -> str:
    """Starts at the author's first frame, where there is one."""
    start = error.__traceback__
    while start and not start.tb_frame.f_code.co_filename.startswith(PROJECT):
        start = start.tb_next
    is_syntax = isinstance(error, SyntaxError)
    frames = start or (None if is_syntax else error.__traceback__)
    lines = traceback.format_exception(type(error), error, frames)
    return "".join(lines).replace(f'File "{PROJECT}', 'File "').rstrip()


def _folder_of(path: str) -> int | None:
    number = path.split("/")[1:2]
    return int(number[0]) if number and number[0].isdigit() else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _explain(error: BaseException) -> str:
    """Names the package that cannot be built in, and the reason."""
    frames = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    packages = [path.split("/")[2].removesuffix(".py") for path in frames if _folder_of(path)]
    missing = [each.name for each in _causes(error) if isinstance(each, ImportError) and each.name]
    name = missing[-1] if missing else ""
    importer = f"`{packages[-1]}`" if len(set(packages)) > 1 else "it"
    if name.partition(".")[0] in sys.stdlib_module_names and name not in sys.modules:
        reason = (
            f"{importer} needs `{name}`, a part of Python's standard library "
            "that WebAssembly does not have"
        )
    elif missing and (native := next(filter(_has_native_code, [name, *packages[::-1]]), None)):
        packages = packages or [native.partition(".")[0]]
        reason = f"`{native}` has native code, which is not compiled for WebAssembly"
    elif isinstance(error, ModuleNotFoundError) and "." not in name:
        reason = (
            f"{importer} needs `{name}`, which is not installed; "
            "install it in the active virtual environment, without `-e`"
        )
    elif packages:
        reason = f"it failed while it was imported\n{backtrace(error)}"
    else:
        hint = _FILE_HINT if isinstance(error, FileNotFoundError | PermissionError) else ""
        return f"plugin.py failed at its top level{hint}\n{backtrace(error)}"
    if packages:
        return f"the package `{packages[0]}` cannot be built in: {reason}"
    return f"plugin.py cannot be built: {reason}"


def _has_native_code(module: str) -> bool:
    """Whether the module is a shared library, or a package that holds one."""
    for folder in sys.path:
        stem = f"{folder}/{module.replace('.', '/')}"
        parent, _, last = stem.rpartition("/")
        beside = os.listdir(parent) if os.path.isdir(parent) else []
        files = [name for name in beside if name.startswith(f"{last}.")]
        files += [name for _, _, names in os.walk(stem) for name in names]
        if any(name.endswith((".so", ".pyd")) for name in files):
            return True
    return False
