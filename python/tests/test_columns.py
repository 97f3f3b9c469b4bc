"""What Python columns are given, and how their results are stored."""

import dataclasses
import datetime as dt
import enum
import json
import sys
import threading
from decimal import Decimal

import data_designer.config as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from building import (
    asked,
    computed,
    custom,
    designer,
    file_types,
    losses,
    numbered,
    values,
    warpline,
)
from data_designer.config.errors import InvalidConfigError
from provider import text_of
from pydantic import BaseModel

from warpline.designer import DataDesignerGenerationError


def test_a_later_value_widens_the_type_in_every_file(tmp_path):
    columns = {
        "fraction": (lambda row: 0.5 if row["n"] == 9 else 1, "double"),
        "late": (lambda row: 7 if row["n"] > 7 else None, "int64"),
        "keys": (
            lambda row: {"a": 1, **({"b": "x"} if row["n"] == 9 else {})},
            "struct<a: int64, b: string>",
        ),
        "items": (lambda row: [True] * (row["n"] // 8), "list<element: bool>"),
        "day": (lambda row: dt.date(2025, 1, 2) if row["n"] else None, "date32[day]"),
    }
    builder = numbered(10)
    for name, (value, _) in columns.items():
        builder.add_column(computed(name, value))
    builder.add_column(
        computed("hidden", lambda row: row["n"] / 2 if row["n"] > 8 else 0, drop=True)
    )
    results = designer(tmp_path, buffer_size=2, max_concurrent_row_groups=1).create(builder)
    storage = results.artifact_storage
    for name, (_, expected) in columns.items():
        assert file_types(storage.final_dataset_path, name) == [expected] * 5
    assert file_types(storage.dropped_columns_dataset_path, "hidden") == ["double"] * 5
    assert values(results, "fraction") == [1.0] * 9 + [0.5]
    assert values(results, "keys")[::9] == [{"a": 1, "b": None}, {"a": 1, "b": "x"}]
    statistics = storage.read_metadata()["column_statistics"]
    assert [it["simple_dtype"] for it in statistics][:3] == ["int", "float", "int"]
    exported = results.export(tmp_path / "rows.jsonl").read_text().splitlines()
    assert json.loads(exported[1])["day"] == "2025-01-02"


def test_more_rows_and_a_merge_of_shards_keep_one_type(tmp_path):
    builder = numbered(8).add_column(computed("x", lambda row: row["n"] if row["n"] < 6 else 0.5))
    made = designer(tmp_path, buffer_size=2)
    folder = made.create(builder, num_records=4).artifact_storage.final_dataset_path
    assert file_types(folder, "x") == ["int64"] * 2
    made.create(builder, num_records=8, resume="always")
    assert file_types(folder, "x") == ["double"] * 4

    for index in range(2):
        made.create(builder, num_records=8, dataset_name=f"s{index}", shard=f"{index}/2", seed=1)
    code, output = warpline(tmp_path, "merge", "s0", "s1", "-o", ".", "-d", "whole")
    assert code == 0, output
    assert file_types(tmp_path / "whole/parquet-files", "x") == ["double"] * 4
    assert pq.read_table(tmp_path / "whole/parquet-files").equals(pq.read_table(folder))


def test_values_without_a_common_type_are_kept_as_json_with_a_warning(tmp_path, caplog):
    builder = numbered(2).add_column(computed("x", lambda row: ["one", 2][row["n"]]))
    assert values(designer(tmp_path).create(builder, num_records=2), "x") == ['"one"', "2"]
    assert "`x` has values that share no type" in caplog.text


class Colour(enum.Enum):
    RED = "red"


class Point(BaseModel):
    x: int


@dataclasses.dataclass
class Visit:
    on: dt.date


def test_rich_values_are_stored_plainly_and_reach_the_next_function_as_they_were(tmp_path):
    moment = dt.datetime(2025, 1, 2, 3, 4, 5, 6)
    cases = [
        (np.arange(2, dtype="int32"), [0, 1]),
        (pd.Timestamp(moment), moment),
        (moment.replace(tzinfo=dt.timezone.utc), "2025-01-02T03:04:05.000006+00:00"),
        (["1.10", Decimal("1.10")], ["1.10", "1.10"]),
        ((Colour.RED,), ["red"]),
        (Point(x=1), {"x": 1}),
        ([Visit(moment.date())], [{"on": moment.date()}]),
        ({1: 2**62}, {"1": 2**62}),
        (pd.Series({"low": 1, "high": 2}), {"low": 1, "high": 2}),
        (b"\xff", "/w=="),
        ("a\nb\0 😀", "a\nb\0 😀"),
    ]
    plain = [np.float32(0.5), float("nan"), pd.NA, np.int64(2)]
    builder = numbered(1).add_column(computed("plain", lambda row: plain))
    builder.add_column(computed("at", lambda row: np.datetime64(moment, "ns")))
    for index, (given, _) in enumerate(cases):
        name = f"v{index}"
        builder.add_column(computed(name, lambda row, given=given: given))
        builder.add_column(computed(f"seen{index}", lambda row, n=name: repr(row[n]), [name]))
    results = designer(tmp_path).create(builder, num_records=1)
    assert values(results, "plain") + values(results, "at") == [[0.5, None, None, 2], moment]
    for index, (given, stored) in enumerate(cases):
        assert values(results, f"v{index}") == [stored]
        assert values(results, f"seen{index}") == [repr(given)]


def test_a_value_that_cannot_be_stored_drops_only_its_row(tmp_path):
    loop = []
    loop.append(loop)
    given = ["fine", object(), float("inf"), 2**64, "\ud800", loop, {1: 0, "1": 0}, 1j]
    builder = numbered(8).add_column(computed("x", lambda row: given[row["n"]]))
    results = designer(tmp_path, disable_early_shutdown=True).create(builder, num_records=8)
    assert values(results, "x") == ["fine"]
    causes = [
        "holds a object",
        "infinite",
        "64 bits",
        "surrogate",
        "holds itself",
        "two keys",
        "complex",
    ]
    for message, cause in zip(losses(results), causes, strict=True):
        assert "the value of `x`" in message and cause in message


def test_a_function_gets_its_columns_and_their_ancestors_and_no_other(tmp_path, caplog):
    builder = numbered(2, other=["a", "b"], flag=[True, False])
    builder.add_column(dd.ExpressionColumnConfig(name="twice", expr="{{ n * 2 }}", dtype="int"))
    builder.add_column(computed("more", lambda row: row["twice"] + 1, ["twice"]))
    builder.add_column(computed("seen", lambda row: dict(row), ["more"]))
    results = designer(tmp_path).create(builder, num_records=2)
    assert values(results, "seen")[1] == {"n": 1, "twice": 2, "more": 3}

    builder.add_column(computed("asked", lambda row: "other" in row))
    designer(tmp_path).create(builder, num_records=2)
    assert caplog.text.count("the code of `asked` mentions 'other'") == 1

    builder.add_column(computed("guessed", lambda row: row.get("other", "nothing")))
    with pytest.raises(DataDesignerGenerationError, match="list it in `required_columns`"):
        designer(tmp_path).create(builder, num_records=2)


def test_only_a_csv_column_of_nothing_but_yes_and_no_is_boolean(tmp_path):
    (tmp_path / "seed.csv").write_text("is_open,vote\nyes,yes\nno,no\nno,maybe\n")
    builder = numbered(1).with_seed_dataset(dd.LocalFileSeedSource(path=str(tmp_path / "seed.csv")))
    labels = dd.CategorySamplerParams(values=["Yes", "No", "Maybe"], weights=[0, 0, 1])
    builder.add_column(dd.SamplerColumnConfig(name="label", sampler_type="category", params=labels))
    builder.add_column(
        computed("x", lambda row: repr(list(row.values())), ["is_open", "vote", "label"])
    )
    assert values(designer(tmp_path).create(builder, num_records=3), "x") == [
        "[True, 'yes', 'Maybe']",
        "[False, 'no', 'Maybe']",
        "[False, 'maybe', 'Maybe']",
    ]


def test_a_seeds_values_come_in_the_types_of_pandas_and_lose_no_digit(tmp_path):
    ids = pd.array([2**60 + 1, None], dtype="Int64")
    days = pd.to_datetime(["2025-01-02", "2025-01-03"])
    builder = numbered(2, vector=[[1, 2], [3, 4]], price=[1.5, None], day=days, id=ids)
    builder.add_column(computed("sum", lambda row: row["vector"] + row["vector"], ["vector"]))
    builder.add_column(computed("twice", lambda row: row["price"] * 2, ["price"]))
    builder.add_column(computed("name", lambda row: row["day"].day_name(), ["day"]))
    builder.add_column(custom("copy", lambda df: df.assign(copy=df["id"]), ["id"], by_column=True))
    results = designer(tmp_path).create(builder, num_records=2)
    assert [values(results, name) for name in ["sum", "twice", "name", "copy"]] == [
        [[2, 4], [6, 8]],
        [3, None],
        ["Thursday", "Friday"],
        [2**60 + 1, None],
    ]


def test_a_preview_has_only_the_keys_that_the_model_gave(tmp_path, provider):
    class Inner(BaseModel):
        tags: list[str] = []
        note: str | None

    class Answer(BaseModel):
        inner: Inner | None
        size: int = 1

    provider.reply = lambda request: '{"inner": {"note": null}}'
    column = dd.LLMStructuredColumnConfig(
        name="x", prompt="Hi", model_alias="m", output_format=Answer
    )
    preview = designer(tmp_path, provider).preview(numbered(1).add_column(column), num_records=1)
    assert preview.dataset["x"][0] == {"inner": {"note": None}}


def test_a_column_function_gets_its_whole_row_group_in_order(tmp_path, provider):
    provider.reply = lambda request: 400 if text_of(request["messages"][0]) == "3" else "fine"

    def place(df):
        return df.assign(place=range(len(df)), first=df["n"].iloc[0], size=len(df))

    builder = numbered(150).add_column(asked("answer", "{{ n }}"))
    skip = dd.SkipConfig(when="{{ n == 5 }}")
    builder.add_column(
        custom("place", place, ["answer"], ["first", "size"], by_column=True, skip=skip)
    )
    results = designer(tmp_path, provider, buffer_size=100).create(builder, num_records=150)
    assert values(results, "place") == [0, 1, 2, 3, None, *range(4, 98), *range(50)]
    assert set(zip(values(results, "first"), values(results, "size"), strict=True)) == {
        (0, 98),
        (100, 50),
        (None, None),
    }


@pytest.mark.parametrize("keeps_index", [True, False])
def test_a_function_that_sorts_its_frame_puts_each_value_on_its_own_row(tmp_path, keeps_index):
    def rank(df):
        df = df.sort_values("size", ignore_index=not keeps_index)
        return df.assign(rank=range(len(df)))

    builder = numbered(4, size=[30, 10, 20, 5], tags=[["a"]] * 4)
    builder.add_column(custom("rank", rank, ["size", "tags"], by_column=True))
    assert values(designer(tmp_path).create(builder, num_records=4), "rank") == [3, 1, 2, 0]


def test_an_exception_shows_its_own_traceback_and_row(tmp_path, caplog):
    def divide(row):
        return {**row, "x": 1 / (row["n"] - 7)}

    results = designer(tmp_path).create(numbered(10).add_column(custom("x", divide)))
    assert results.count_records() == 9
    assert "`x` failed on row 7: ZeroDivisionError" in caplog.text
    assert '1 / (row["n"] - 7)' in caplog.text and "warpline_designer" not in caplog.text
    assert "(test_columns.py, line" in losses(results)[0]


@pytest.mark.parametrize(
    ("function", "by_column", "cause"),
    [
        (lambda row: None, False, "must return its row, not NoneType"),
        (lambda row: row, False, "lacks `x`"),
        (lambda df: df.assign(x=1).head(1), True, "returned 1 rows for 10"),
        (lambda df: [1], True, "must return a DataFrame"),
        (lambda row: sys.exit(3), False, "SystemExit"),
    ],
)
def test_a_result_of_the_wrong_form_is_named(tmp_path, function, by_column, cause):
    with pytest.raises(DataDesignerGenerationError, match=cause) as raised:
        designer(tmp_path).create(
            numbered(10).add_column(custom("x", function, by_column=by_column))
        )
    assert raised.value.__cause__ is not None


def test_a_faulty_job_is_refused_before_any_request(tmp_path, provider):
    for column, cause in [
        (computed("x", len, ["nn"]), "unknown column `nn`"),
        (custom("x", lambda row: row, models=["absent"]), "absent"),
        (custom("x", lambda df: df), "first parameter must be `row`"),
    ]:
        builder = numbered(1).add_column(asked("answer", "hi")).add_column(column)
        with pytest.raises(InvalidConfigError, match=cause):
            designer(tmp_path, provider).validate(builder)
        with pytest.raises(DataDesignerGenerationError, match=cause):
            designer(tmp_path, provider).create(builder)
    assert provider.requests == []


def test_a_validator_gets_fixed_batches_and_an_exception_loses_only_its_own(tmp_path, provider):
    def check(df):
        assert list(df) == ["n", "answer"] and 4 not in df["n"].values
        return pd.DataFrame({"is_valid": df["n"] % 2 == 0, "first": df["n"].min()})

    column = dd.ValidationColumnConfig(
        name="v",
        target_columns=["n", "answer"],
        validator_type="local_callable",
        validator_params=dd.LocalCallableValidatorParams(validation_function=check),
        batch_size=3,
    )
    builder = numbered(8, other="a").add_column(asked("answer", "{{ other }}")).add_column(column)
    results = designer(tmp_path, provider).create(builder, num_records=8)
    kept = (0, 1, 2, 6, 7)
    assert values(results, "v") == [{"is_valid": n % 2 == 0, "first": n // 3 * 3} for n in kept]
    assert "AssertionError" in losses(results)[0]


def test_a_slow_function_delays_no_request(tmp_path, provider):
    all_asked = threading.Event()

    def reply(request):
        if len(provider.requests) == 300:
            all_asked.set()
        return "fine"

    provider.reply = reply
    builder = numbered(300).add_column(computed("slow", lambda row: all_asked.wait(60)))
    builder.add_column(computed("quick", lambda row: row["n"]))
    builder.add_column(asked("answer", "{{ quick }}"))
    results = designer(tmp_path, provider).create(builder, num_records=300)
    assert values(results, "slow") == [True] * 300


def test_the_batch_callback_gets_each_file_and_can_stop_the_run(tmp_path):
    builder, seen = numbered(6).add_column(computed("x", len)), []
    made = designer(tmp_path, buffer_size=2)
    made.create(
        builder, num_records=6, on_batch_complete=lambda path: seen.append(pq.read_table(path))
    )
    assert sorted(table["n"].to_pylist() for table in seen) == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(DataDesignerGenerationError, match="ZeroDivisionError"):
        made.create(builder, num_records=6, on_batch_complete=lambda path: 1 / 0)
