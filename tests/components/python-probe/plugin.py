"""Uses each part of the Python SDK. js-probe does the same, and one test runs both."""

import logging
import os
import random
from pathlib import Path
from typing import Any, Literal

from warpline import (
    Column,
    ConfigError,
    CustomModel,
    Failure,
    Local,
    Metadata,
    MetadataError,
    Models,
    Plugin,
    Row,
)

log = logging.getLogger(__name__)


def explode(number: int) -> None:
    raise ValueError(f"no luck with {number}")


class Probe(Plugin):
    column_type = "probe"

    metadata: Literal["none", "local", "model", "custom", "fallback", "refused"] = "none"
    url: str = ""

    def describe(self) -> Column:
        if self.metadata == "refused":
            raise ConfigError("this configuration is refused")
        return Column(
            output=Any,
            inputs={"action": "action"},
            side_columns={"number": int},
            model_aliases=["writer", "vectors"],
            by="batch",
        )

    def scheduling_metadata(self) -> Metadata | None:
        if self.metadata == "fallback":
            raise MetadataError("unsure", "cannot tell", diagnostics=["a clue"], fallback=Local())
        known: dict[str, Metadata] = {
            "local": Local("disk", 2),
            "model": Models(["writer"]),
            "custom": CustomModel("probe", "ranker", "v2"),
        }
        return known.get(self.metadata)

    def generate(self, row: Row) -> object:
        row.set_side_column("number", row.number)
        match row.input["action"]:
            case "random":
                return random.random()
            case "json":
                schema = {"type": "object", "properties": {"n": {"const": 7}}, "required": ["n"]}
                return row.chat("writer", "Count.", schema=schema, temperature=1, top_p=1).json()
            case "many":
                # More calls, over a batch, than an instance may hold handles for.
                return len([row.chat("writer", f"{n}").text() for n in range(20)])
            case "embed":
                return len(row.embed("vectors", ["a", "b"]).vectors())
            case "http":
                response = row.http("POST", self.url, headers={"accept": "*/*"}, body='"é"')
                kind = dict(response.headers())["content-type"]
                return [response.status(), kind, response.json()]
            case "grants":
                text = Path("/words/a.txt").read_text("utf-8-sig")
                return [text, sorted(os.listdir("/words")), os.environ.get("PROBE_WORD")]
            case "undeclared":
                try:
                    row.chat("other", "Hello").text()
                except Failure as failure:
                    return failure.code
            case "log":
                log.warning("noted %d", row.number)
                print("printed", row.number)
            case "fail":
                raise Failure("not this row")
            case "retry":
                raise Failure("not this time", retryable=True)
            case "throw":
                explode(row.number)
            case "misuse":
                row.chat("writer", row.input.get("absent"))  # type: ignore[arg-type]
        return None
