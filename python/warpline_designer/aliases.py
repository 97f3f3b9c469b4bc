"""Makes Data Designer's module paths import warpline's classes.

A finder answers for them, so no file goes into the `data_designer` namespace, where it would
collide with Data Designer's own. A class is imported when it is first asked for.
"""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

ENGINE = "data_designer.engine"
INTERFACE = "data_designer.interface"
INTEGRATIONS = "data_designer.integrations"
HUB = f"{INTEGRATIONS}.huggingface"

_RESUME_MODE = {"ResumeMode": "data_designer.config.run_config"}
_HUB_NAMES = dict.fromkeys(["HuggingFaceHubClient", "HuggingFaceHubClientUploadError"], ".hub")
_INTERFACE_MODULES = {
    "data_designer": {"DataDesigner": ".designer"},
    "results": {"DatasetCreationResults": ".results"},
    "errors": dict.fromkeys(
        [
            "DataDesignerEarlyShutdownError",
            "DataDesignerGenerationError",
            "DataDesignerProfilingError",
            "DataDesignerWorkflowError",
        ],
        ".errors",
    ),
    "composite_workflow": dict.fromkeys(
        [
            "CompositeWorkflow",
            "CompositeWorkflowResults",
            "SkippedStageResult",
            "SkippedStageStatus",
        ],
        ".workflow",
    ),
    "workflow_metadata": dict.fromkeys(
        [
            "CompletedWorkflowStageMetadata",
            "FailedWorkflowStageMetadata",
            "RunningWorkflowStageMetadata",
            "SkippedWorkflowStageMetadata",
            "WorkflowMetadata",
            "WorkflowStageMetadata",
            "validate_workflow_stage_metadata",
        ],
        ".workflow_metadata",
    ),
}

# For each of Data Designer's modules: the one that has all its names, or the home of each name.
_ALIASES: dict[str, str | dict[str, str]] = {
    f"{ENGINE}.column_generators.generators.base": ".stand_ins.generators",
    f"{ENGINE}.configurable_task": ".stand_ins.task",
    f"{ENGINE}.errors": ".stand_ins.errors",
    f"{ENGINE}.models.clients.types": ".stand_ins.completions",
    f"{ENGINE}.models.errors": ".stand_ins.model_errors",
    f"{ENGINE}.models.facade": {"ModelFacade": ".facade"},
    f"{ENGINE}.models.parsers.errors": {"ParserException": ".stand_ins.model_errors"},
    f"{ENGINE}.models.usage": {"TokenCountSource": ".stand_ins.completions"},
    f"{ENGINE}.models.utils": ".stand_ins.messages",
    f"{ENGINE}.processing.processors.base": ".stand_ins.processor",
    f"{ENGINE}.processing.utils": ".stand_ins.json_values",
    f"{ENGINE}.resources.person_reader": ".stand_ins.person_reader",
    f"{ENGINE}.resources.seed_reader": ".stand_ins.seed_readers",
    f"{ENGINE}.secret_resolver": ".stand_ins.secret_resolver",
    f"{ENGINE}.storage.artifact_storage": {"ArtifactStorage": ".storage", **_RESUME_MODE},
    INTERFACE: _RESUME_MODE
    | {name: home for names in _INTERFACE_MODULES.values() for name, home in names.items()},
    **{f"{INTERFACE}.{module}": names for module, names in _INTERFACE_MODULES.items()},
    HUB: _HUB_NAMES,
    f"{HUB}.client": _HUB_NAMES,
}


def install_stand_ins() -> None:
    """Supplies those of Data Designer's engine and interface that are not installed."""
    if importlib.util.find_spec("data_designer") is None:
        raise ModuleNotFoundError(
            "warpline.designer needs the package `data-designer-config`; install warpline with "
            'its extra, by `pip install ".[designer]"` in its checkout',
            name="data_designer",
        )
    for package in (ENGINE, INTERFACE):
        if package not in _FINDER.packages and not _is_installed(package):
            _FINDER.take_over(package)
            if package == INTERFACE:
                _FINDER.take_over(INTEGRATIONS)


def replace_interface() -> None:
    """Makes `data_designer.interface` and its Hub client warpline's, even if they are installed."""
    install_stand_ins()
    _FINDER.take_over(INTERFACE)
    _FINDER.take_over(HUB)


def _is_installed(package: str) -> bool:
    # An uninstalled package can leave a folder of bytecode, which has no origin.
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.origin is not None


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


class _Alias(ModuleType):
    """A module whose names are looked up in other modules."""

    def __dir__(self) -> list[str]:
        homes = _ALIASES.get(self.__name__, {})
        if isinstance(homes, dict):
            return list(homes)
        return [name for name in dir(importlib.import_module(homes, __package__)) if name[0] != "_"]

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return dir(self)
        # Tools probe every loaded module for private names, which must not import anything.
        if name.startswith("_") or name not in dir(self):
            raise AttributeError(_refusal(f"{self.__name__}.{name}"))
        homes = _ALIASES[self.__name__]
        home = homes if isinstance(homes, str) else homes[name]
        return getattr(importlib.import_module(home, __package__), name)


def _refusal(name: str) -> str:
    if _is_within(name, ENGINE):
        return (
            f"warpline does not supply `{name}`; installing `data-designer` beside warpline "
            "supplies the whole of `data_designer.engine`"
        )
    return f"warpline does not supply `{name}`; the migration page lists what it supports"


class _Finder:
    """The importer of the packages that warpline has taken over."""

    def __init__(self) -> None:
        self.packages: set[str] = set()

    def take_over(self, package: str) -> None:
        if any(_is_within(package, taken) for taken in self.packages):
            return
        self.packages.add(package)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for loaded in [module for module in sys.modules if _is_within(module, package)]:
            del sys.modules[loaded]
        parent, _, child = package.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        if not any(_is_within(name, package) for package in self.packages):
            return None
        if not any(_is_within(alias, name) for alias in _ALIASES):
            raise ModuleNotFoundError(_refusal(name))
        # `from package import missing` looks for a submodule, and so reaches the refusal above.
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """An alias has no code to run."""


_FINDER = _Finder()
