"""Data Designer's Python interface on warpline's engine. Import it as `warpline.designer`.

A name is loaded when it is first used, so a script may still set Data Designer's variables
before its own imports.
"""

import importlib
from typing import TYPE_CHECKING

from .aliases import install_stand_ins

if TYPE_CHECKING:
    from data_designer.config.run_config import ResumeMode as ResumeMode

    from .creation import RunOptions as RunOptions
    from .designer import DataDesigner as DataDesigner
    from .errors import DataDesignerEarlyShutdownError as DataDesignerEarlyShutdownError
    from .errors import DataDesignerGenerationError as DataDesignerGenerationError
    from .errors import DataDesignerProfilingError as DataDesignerProfilingError
    from .errors import DataDesignerWorkflowError as DataDesignerWorkflowError
    from .explanation import Explanation as Explanation
    from .facade import ModelFacade as ModelFacade
    from .features import ConfigBuilder as ConfigBuilder
    from .features import Grants as Grants
    from .features import ModelProvider as ModelProvider
    from .features import Price as Price
    from .features import RunConfig as RunConfig
    from .results import DatasetCreationResults as DatasetCreationResults
    from .workflow import CompositeWorkflow as CompositeWorkflow
    from .workflow import CompositeWorkflowResults as CompositeWorkflowResults
    from .workflow import SkippedStageResult as SkippedStageResult

_HOMES = {
    "ResumeMode": "data_designer.config.run_config",
    "RunOptions": ".creation",
    "DataDesigner": ".designer",
    "DataDesignerEarlyShutdownError": ".errors",
    "DataDesignerGenerationError": ".errors",
    "DataDesignerProfilingError": ".errors",
    "DataDesignerWorkflowError": ".errors",
    "Explanation": ".explanation",
    "ModelFacade": ".facade",
    "ConfigBuilder": ".features",
    "Grants": ".features",
    "Price": ".features",
    "ModelProvider": ".features",
    "RunConfig": ".features",
    "DatasetCreationResults": ".results",
    "CompositeWorkflow": ".workflow",
    "CompositeWorkflowResults": ".workflow",
    "SkippedStageResult": ".workflow",
}

install_stand_ins()

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
