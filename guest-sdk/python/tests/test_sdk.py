from __future__ import annotations

import random
from dataclasses import field
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

from warpline import Column, Failure, Plugin, Row, Tool, ToolCall, Trace
from warpline._plugin import plugin_description
from warpline._schema import json_schema
from warpline.testing import Response, run


class Verdict(TypedDict):
    label: Literal["yes", "no"]
    score: NotRequired[float | None]


class Ask(Plugin):
    """Asks twice.

    More than a summary.
    """

    column_type = "ask"
    alias: str
    tries: Annotated[int, {"minimum": 1}] = 2
    tags: list[str] = field(default_factory=list)

    def describe(self) -> Column:
        return Column(
            output=list[Verdict],
            inputs={"question": "q"},
            side_columns={"draw": float},
            model_aliases=["judge"],
        )

    def generate(self, row: Row) -> list[Verdict]:
        row.set_side_column("draw", random.random())
        question = row.input["question"]
        replies = [
            row.chat(self.alias, question, system="Be brief.", schema=Verdict)
            for _ in range(self.tries)
        ]
        return [reply.json() for reply in replies]


def test_fields_become_the_configuration_schema() -> None:
    assert plugin_description(Ask) == {
        "version": 1,
        "column_type": "ask",
        "summary": "Asks twice.",
        "plugin_version": None,
        "grants": {"folders": (), "env": (), "hosts": ()},
        "config_schema": {
            "type": "object",
            "properties": {
                "alias": {"type": "string"},
                "tries": {"type": "integer", "minimum": 1, "default": 2},
                "tags": {"type": "array", "items": {"type": "string"}},
            },
            "required": ["alias"],
            "additionalProperties": False,
        },
    }


def test_a_typed_dict_becomes_an_object() -> None:
    schema = json_schema(Verdict)
    assert schema["required"] == ["label"]
    assert schema["properties"] == {
        "label": {"enum": ["yes", "no"]},
        "score": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    }


def test_a_type_without_a_schema_is_named() -> None:
    with pytest.raises(TypeError, match="bytes"):
        json_schema(list[bytes])


def test_calls_take_the_script_in_order() -> None:
    answers = [{"label": "yes"}, '{"label": "no"}']
    outcome = run(Ask(alias="judge"), {"q": "Why?"}, chat=answers)
    assert outcome.value == [{"label": "yes"}, {"label": "no"}]
    assert outcome.chats[0].schema == json_schema(Verdict)
    assert outcome.chats[0].messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Why?"},
    ]


def test_random_follows_the_rows_seed() -> None:
    def draw(seed: int) -> object:
        return run(Ask(alias="judge", tries=0), {"q": ""}, seed=seed).side_columns["draw"]

    assert draw(1) == draw(1) != draw(2)


def test_a_failed_call_fails_the_row() -> None:
    cut_off = Failure("cut off", code="truncated", retryable=True)
    with pytest.raises(Failure) as raised:
        run(Ask(alias="judge", tries=1), {"q": ""}, chat=[cut_off])
    assert raised.value is cut_off


@pytest.mark.parametrize(
    ("alias", "values", "complaint"),
    [
        ("other", {"q": ""}, "does not declare the model alias `other`"),
        ("judge", {"other": ""}, "no column `q`"),
        ("judge", {"q": ""}, "no `chat` answer left"),
    ],
)
def test_mistakes_are_named(alias: str, values: dict[str, str], complaint: str) -> None:
    with pytest.raises(AssertionError, match=complaint):
        run(Ask(alias=alias), values)


class Fetch(Plugin):
    column_type = "fetch"

    def describe(self) -> Column:
        return Column(output=float, model_aliases=["vectors"])

    def generate(self, row: Row) -> float:
        word = row.http("POST", "https://example.com", body="é").json()
        return row.embed("vectors", word).vectors()[0][0]


def test_http_and_embeddings() -> None:
    outcome = run(Fetch(), http=[Response(b'"word"')], embed=[[[0.5]]])
    assert outcome.value == 0.5
    assert outcome.requests[0].body == "é".encode()
    assert outcome.embedded == [["word"]]


def test_nan_is_not_a_value() -> None:
    with pytest.raises(ValueError, match="not JSON compliant"):
        run(Fetch(), http=[Response(b'"word"')], embed=[[[float("nan")]]])


class Agent(Plugin):
    column_type = "agent"

    def describe(self) -> Column:
        scale = Tool("scale", "Scales.", {"type": "object"})
        return Column(output=Trace, model_aliases=["a"], tool_alias="web", tools=[scale])

    def set_up(self) -> None:
        self.factor = 2

    def generate(self, row: Row) -> Trace:
        return row.converse(
            "a",
            "Go.",
            answer=lambda call: self.factor * call.arguments["n"],
            history=[{"role": "user", "content": "Hi"}],
            images="photos/a.png",
        ).trace()


def test_a_conversation_takes_both_kinds_of_result_and_ends_in_a_trace() -> None:
    chat = [ToolCall("scale", {"n": 21}), ToolCall("search", {}), "Done."]
    outcome = run(Agent(), chat=chat, tool_results=["found"])
    assert outcome.tool_results == ["42", "found"]
    roles = " ".join(message["role"] for message in outcome.value)
    assert roles == "user user assistant tool assistant tool assistant"
    assert outcome.value[1]["content"][0]["image_url"] == {"url": "photos/a.png"}
    assert json_schema(Trace) == {"$ref": "warpline:trace"}
