"""Python columns never pay twice, however their run ended."""

import asyncio
import datetime as dt
import os
import random
import shutil
import signal
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from building import (
    asked,
    computed,
    custom,
    designer,
    numbered,
    start_warpline,
    values,
    wait_until,
    warpline,
)
from provider import text_of

from warpline.designer import DataDesignerGenerationError


def prompts(provider):
    return Counter(text_of(request["messages"][-1]) for request in provider.requests)


@pytest.mark.parametrize("by_column", [False, True])
def test_a_random_function_gives_a_resumed_run_the_same_prompts(tmp_path, provider, by_column):
    def draw(df):
        return df.assign(x=[random.random() for _ in range(len(df))])

    column = (
        custom("x", draw, by_column=True)
        if by_column
        else computed("x", lambda row: random.random())
    )
    builder = numbered(20).add_column(column).add_column(asked("answer", "{{ x }}"))
    made = designer(tmp_path, provider)
    assert made.create(builder, num_records=20, max_requests=7).is_partial
    results = made.create(builder, num_records=20, resume="always")
    assert len(provider.requests) == 20
    assert values(results, "answer") == [f"Re: {x}" for x in values(results, "x")]


def test_a_column_function_keeps_its_finished_rows_until_something_upstream_is_edited(
    tmp_path, provider
):
    def draw(df):
        return df.assign(x=[f"{len(df)} {random.random()}" for _ in range(len(df))])

    def job(prompt):
        builder = numbered(12).add_column(asked("first", prompt))
        builder.add_column(custom("x", draw, ["first"], by_column=True))
        return builder.add_column(asked("last", "{{ x }}"))

    provider.reply = lambda request: 400 if text_of(request["messages"][0]) == "3" else "fine"
    first = values(designer(tmp_path, provider).create(job("{{ n }}"), num_records=8), "x")
    provider.reply = lambda request: "fine"
    made = designer(tmp_path, provider, buffer_size=5)
    second = values(made.create(job("{{ n }}"), num_records=12, resume="always"), "x")
    assert second[:3] + second[4:8] == first and len(provider.requests) == 2 * 12 + 1

    edited = job("{{ n if n else 'zero' }}")
    third = values(made.create(edited, num_records=12, resume="if_possible"), "x")
    assert [x.split()[0] for x in third] == ["5"] * 10 + ["2"] * 2


def test_rows_that_join_a_group_get_answers_of_their_own(tmp_path, provider):
    provider.reply = lambda request: str(random.random())

    def ask(df, generator_params, models):
        return df.assign(x=[models["m"].generate("Say anything.")[0] for _ in range(len(df))])

    builder = numbered(6).add_column(custom("x", ask, models=["m"], by_column=True))
    made = designer(tmp_path, provider)
    made.create(builder, num_records=3)
    answers = values(made.create(builder, num_records=6, resume="always"), "x")
    assert len(set(answers)) == len(provider.requests) == 6


def test_a_random_value_follows_its_record_to_another_row(tmp_path, provider):
    column = computed("x", lambda row: random.random(), ["word"])
    made, seen = designer(tmp_path, provider), []
    for words in ["bcd", "abcd"]:
        builder = numbered(len(words), word=list(words)).add_column(column)
        builder.add_column(asked("answer", "{{ x }}"))
        seen.append(values(made.create(builder, num_records="all", resume="if_possible"), "x"))
    assert seen[1][1:] == seen[0] and len(provider.requests) == 4


SLOW = """
    import pathlib, time
    import data_designer.config as dd
    from data_designer.interface import DataDesigner

    @dd.custom_column_generator()
    def slow(row):
        pathlib.Path("begun").touch()
        time.sleep(4)
        return {"slow": 1}

    builder = dd.DataDesignerConfigBuilder()
    builder.add_column(dd.CustomColumnConfig(name="slow", generator_function=slow))
    designer = DataDesigner(model_providers=[])
    designer.set_run_config(dd.RunConfig(non_inference_max_parallel_workers=1))
    designer.create(builder, num_records=50)
"""


def test_a_stop_waits_for_the_function_that_is_running_and_starts_no_other(tmp_path):
    process = start_warpline(tmp_path, "run", "slow.py", slow=SLOW)
    wait_until((tmp_path / "begun").exists)
    process.terminate()
    assert "The run has stopped" in process.communicate(timeout=60)[0]
    assert process.returncode == 128 + signal.SIGTERM
    assert pq.read_table(tmp_path / "artifacts/dataset/parquet-files").num_rows == 1


def test_calls_keep_their_answers_in_whichever_order_they_are_made(tmp_path, provider):
    async def ask(row, generator_params, models):
        async def chain(word):
            await asyncio.sleep(random.random() / 50)
            first, _ = await models["m"].agenerate(f"{word} {row['n']}")
            return (await models["m"].agenerate(first))[0]

        return {**row, "x": await asyncio.gather(*map(chain, "abc"))}

    builder = numbered(5).add_column(custom("x", ask, models=["m"]))
    made = designer(tmp_path, provider)
    with pytest.raises(DataDesignerGenerationError, match="requests"):
        made.create(builder, num_records=5, max_requests=5)
    results = made.create(builder, num_records=5, resume="always")
    assert set(prompts(provider).values()) == {1} and len(provider.requests) == 30
    assert values(results, "x")[4] == ["Re: Re: a 4", "Re: Re: b 4", "Re: Re: c 4"]


@pytest.mark.parametrize("by_column", [False, True])
def test_mending_a_function_is_an_edit_that_reuses_its_answers(tmp_path, provider, by_column):
    def job(finish):
        def by_cell(row, generator_params, models):
            return {**row, "x": finish(models["m"].generate(str(row["n"]))[0])}

        def whole(df, generator_params, models):
            answers = [models["m"].generate(str(n))[0] for n in df["n"]]
            return df.assign(x=[finish(answer) for answer in answers])

        return numbered(4).add_column(
            custom("x", whole if by_column else by_cell, models=["m"], by_column=by_column)
        )

    made = designer(tmp_path, provider)
    with pytest.raises(DataDesignerGenerationError, match="AttributeError"):
        made.create(job(lambda text: text.uper()), num_records=4)
    with pytest.raises(
        DataDesignerGenerationError, match=r"(?s)`x` changed.*resume=ResumeMode.IF_POSSIBLE"
    ):
        made.create(job(lambda text: text.upper()), num_records=4, resume="always")
    for finish, last in [(lambda text: text.upper(), "RE: 3"), (lambda text: len(text), 5)]:
        results = made.create(job(finish), num_records=4, resume="if_possible")
        assert values(results, "x")[3] == last
    assert len(provider.requests) == 4


def test_an_edit_elsewhere_runs_no_function_again_and_gives_no_answer_to_two_rows(
    tmp_path, provider
):
    provider.reply = lambda request: str(random.random())
    calls = []

    def ask(row, generator_params, models):
        calls.append(row["n"])
        return {**row, "x": models["m"].generate("Say anything.")[0]}

    builder = numbered(6).add_column(custom("x", ask, models=["m"]))
    made = designer(tmp_path, provider)
    first = values(made.create(builder, num_records=3), "x")
    builder.add_column(computed("y", len))
    second = values(made.create(builder, num_records=6, resume="if_possible"), "x")
    assert second[:3] == first and len(set(second)) == len(provider.requests) == 6
    assert [calls.count(n) for n in range(3)] == [1, 1, 1]


def test_cancelling_acreate_stops_the_run_and_keeps_its_answers(tmp_path, provider):
    provider.delay = 0.05
    builder, made = (
        numbered(60, cap=2).add_column(asked("x", "{{ n }}")),
        designer(tmp_path, provider),
    )

    async def cancel():
        creating = asyncio.create_task(made.acreate(builder, num_records=60))
        await asyncio.to_thread(wait_until, lambda: provider.requests)
        creating.cancel()
        await creating

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert len(provider.requests) < 60
    provider.delay = 0
    assert made.create(builder, num_records=60, resume="always").count_records() == 60
    assert len(provider.requests) == 60


JOB = """
    import sys
    import data_designer.config as dd
    import pandas as pd
    from data_designer.interface import DataDesigner

    @dd.custom_column_generator(required_columns=["n"], model_aliases=["m"])
    def twice(row, generator_params, models):
        row["x"] = models["m"].generate(models["m"].generate(str(row["n"]))[0])[0]
        return row

    def load_config_builder():
        model = dd.ModelConfig(alias="m", model="chat", provider="local", skip_health_check=True)
        builder = dd.DataDesignerConfigBuilder([model])
        builder.with_seed_dataset(dd.DataFrameSeedSource(df=pd.DataFrame({"n": range(40)})))
        return builder.add_column(dd.CustomColumnConfig(name="x", generator_function=twice))

    if __name__ == "__main__":
        provider = dd.ModelProvider(name="local", endpoint=sys.argv[1])
        designer = DataDesigner(model_providers=[provider])
        designer.set_run_config(dd.RunConfig(buffer_size=5))
        designer.create(load_config_builder(), num_records=40, resume="if_possible")
"""


def child_of(process):
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return int("".join((task / "children").read_text() for task in tasks))


@pytest.mark.parametrize(
    ("command", "victim", "sent", "message", "most_paid_again"),
    [
        ("run", "group", signal.SIGINT, "The run has stopped. Its rows and answers are kept", 0),
        ("run", "parent", signal.SIGKILL, "the Python process has ended", 0),
        ("run", "child", signal.SIGKILL, "engine ended with signal SIGKILL", 12),
        ("create", "group", signal.SIGINT, "To resume: ", 0),
        ("create", "parent", signal.SIGKILL, "warpline has ended", 12),
        (
            "create",
            "child",
            signal.SIGKILL,
            "the Python process that makes its columns has ended",
            0,
        ),
    ],
)
def test_when_one_process_is_stopped_the_other_says_so_and_the_run_resumes(
    tmp_path, provider, command, victim, sent, message, most_paid_again
):
    (tmp_path / "providers.yaml").write_text(
        f"providers: [{{name: local, endpoint: '{provider.url}'}}]"
    )
    (tmp_path / "run.yaml").write_text("buffer_size: 5")
    flags = ["-n", 40, "-r", "if_possible", "-c", "run.yaml", "--providers", "providers.yaml"]
    arguments = [command, "job.py", *([provider.url] if command == "run" else flags)]
    provider.delay = 0.1
    process = start_warpline(tmp_path, *arguments, job=JOB)
    wait_until(lambda: len(provider.requests) > 24)
    os.kill(
        {"group": -process.pid, "parent": process.pid, "child": child_of(process)}[victim], sent
    )
    # The output ends only when both processes have.
    output = process.communicate(timeout=60)[0]
    assert message in output
    assert process.returncode == 130 if sent == signal.SIGINT else process.returncode != 0

    provider.delay = 0
    code, output = warpline(tmp_path, *arguments)
    assert code == 0, output
    rows = pq.read_table(tmp_path / "artifacts/dataset/parquet-files")
    assert rows["x"].to_pylist() == [f"Re: Re: {n}" for n in range(40)]
    assert len(provider.requests) <= 80 + most_paid_again


def stored_job():
    def visit(row, generator_params, models):
        note = models["m"].generate(str(row["n"]))[0]
        return {**row, "visit": {"note": note, "on": dt.date(2025, 1, 1 + row["n"])}}

    return numbered(5).add_column(custom("visit", visit, models=["m"]))


def test_a_stored_dataset_with_a_python_column_opens_and_keeps_its_answers(tmp_path, provider):
    shutil.copytree(Path(__file__).parents[2] / "tests/stored/v2-python", tmp_path / "dataset")
    assert warpline(tmp_path, "export", "dataset", "-f", "parquet")[0] == 0
    stored = pq.read_table(tmp_path / "dataset/dataset.parquet")["visit"].to_pylist()
    assert stored[3] == {"note": "Re: 3", "on": dt.date(2025, 1, 4)}
    results = designer(tmp_path, provider).create(stored_job(), num_records=5, resume="if_possible")
    assert values(results, "visit")[:4] == stored and list(prompts(provider)) == ["4"]
