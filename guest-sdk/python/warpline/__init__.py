"""Write warpline generator plugins in Python.

Subclass `Plugin` once in `plugin.py`. The standard library does the rest: `logging` reaches the
run's log, `random` is seeded for each row, and `open` and `os.environ` see what the job grants.
"""

from ._calls import ChatReply, ChatRequest, EmbeddingReply, HttpRequest, HttpResponse, Message
from ._metadata import CustomModel, Local, Metadata, MetadataError, Models
from ._plugin import Column, ConfigError, Plugin
from ._row import Failure, Row
from ._schema import Schema

__all__ = [
    "ChatReply",
    "ChatRequest",
    "Column",
    "ConfigError",
    "CustomModel",
    "EmbeddingReply",
    "Failure",
    "HttpRequest",
    "HttpResponse",
    "Local",
    "Message",
    "Metadata",
    "MetadataError",
    "Models",
    "Plugin",
    "Row",
    "Schema",
]
