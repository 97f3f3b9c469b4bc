"""Uses each part of the Python SDK. js-probe does the same, and one test runs both."""

import logging
import os
import random
from pathlib import Path
from typing import Any, Literal, TypedDict

from warpline import (
    Column,
    ConfigError,
    CustomModel,
    Failure,
    Grants,
    Local,
    Metadata,
    MetadataError,
    Models,
    Plugin,
    Row,
    Tool,
    ToolCall,
    Trace,
)

log = logging.getLogger(__name__)


class Double(TypedDict):
    n: int


def double(call: ToolCall) -> int:
    return int(2 * call.arguments["n"])


def explode(number: int) -> None:
    raise ValueError(f"no luck with {number}")


class Probe(Plugin):
    column_type = "probe"
    plugin_version = "2.5.0"
    wanted_grants = Grants(folders=["words"], env=["PROBE_WORD"])

    metadata: Literal["none", "local", "model", "custom", "fallback", "refused"] = "none"
    url: str = ""
    tool_alias: str | None = None
    by: Literal["cell", "batch"] = "batch"

    def describe(self) -> Column:
        if self.metadata == "refused":
            raise ConfigError("this configuration is refused")
        return Column(
            output=Any,
            inputs={"action": "action"},
            side_columns={"number": int, "trace": Trace},
            model_aliases=["writer", "vectors"],
            by=self.by,
            tool_alias=self.tool_alias,
            tools=[Tool("double", "Doubles a number.", Double)],
        )

    def set_up(self) -> None:
        self.kept = [Path("/words/a.txt").read_text()] if self.url else []
        print("set up")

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
            case "kept":
                self.kept.append("from a row")
                return self.kept
            case "converse":
                reply = row.converse("writer", "Go.", answer=double, max_tool_turns=3)
                row.set_side_column("trace", reply.trace())
                return reply.text()
            case "media":
                history = [
                    {"role": "user", "content": "Hi"},
                    {"role": "assistant", "content": "Yes"},
                ]
                sound = b"ID3 sound"
                reply = row.chat(
                    "writer", "What?", history=history, images="/words/a.gif", audio=[sound]
                )
                row.set_side_column("trace", reply.trace())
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
