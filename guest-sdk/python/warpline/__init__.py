"""Write warpline generator plugins in Python.

Subclass `Plugin` once in `plugin.py`. The standard library does the rest: `logging` reaches the
run's log, `random` is seeded for each row, and `open` and `os.environ` see what the job grants.
"""

from ._calls import (
    ChatReply,
    ChatRequest,
    EmbeddingReply,
    HttpRequest,
    HttpResponse,
    Media,
    Message,
    Tool,
    ToolCall,
    Trace,
)
from ._metadata import CustomModel, Local, Metadata, MetadataError, Models
from ._plugin import Column, ConfigError, Grants, Plugin
from ._row import ChatOptions, Failure, Row
from ._schema import Schema

__all__ = [
    "ChatOptions",
    "ChatReply",
    "ChatRequest",
    "Column",
    "ConfigError",
    "CustomModel",
    "EmbeddingReply",
    "Failure",
    "Grants",
    "HttpRequest",
    "HttpResponse",
    "Local",
    "Media",
    "Message",
    "Metadata",
    "MetadataError",
    "Models",
    "Plugin",
    "Row",
    "Schema",
    "Tool",
    "ToolCall",
    "Trace",
]
