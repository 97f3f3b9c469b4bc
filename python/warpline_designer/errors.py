"""The errors of `data_designer.interface`, under the same names."""

from data_designer.errors import DataDesignerError


class DataDesignerGenerationError(DataDesignerError):
    """A run could not start, was stopped, or lost all its rows."""


class DataDesignerEarlyShutdownError(DataDesignerGenerationError):
    """So many cells failed that the run stopped before it had a row."""


class DataDesignerProfilingError(DataDesignerError):
    """The rows are stored, but could not be analysed."""


class DataDesignerWorkflowError(DataDesignerError):
    """A workflow is wrongly composed, or cannot go on."""


class ArtifactStorageError(DataDesignerError):
    """A dataset's folder lacks what was asked for."""
