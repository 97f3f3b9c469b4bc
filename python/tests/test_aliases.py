"""Data Designer's module paths, in new interpreters with and without its engine."""

import asyncio
import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from data_designer.config.base import ConfigBase

from warpline_designer import aliases
from warpline_designer.stand_ins import generators, secret_resolver
from warpline_designer.stand_ins.errors import SecretResolutionError
from warpline_designer.stand_ins.json_values import deserialize_json_values
from warpline_designer.stand_ins.messages import prompt_to_messages

TESTS = Path(__file__).parent


@pytest.fixture
def full_python():
    if "FULL_DESIGNER_PYTHON" not in os.environ:
        pytest.skip("FULL_DESIGNER_PYTHON does not name an interpreter with `data-designer`")
    return os.environ["FULL_DESIGNER_PYTHON"]


def output(code, *paths, python=sys.executable):
    path = os.pathsep.join(map(str, [TESTS.parent, *paths]))
    done = subprocess.run(
        [python, "-c", code],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("name", aliases._ALIASES)
def test_every_alias_leads_to_all_its_names(name):
    module = importlib.import_module(name)

    assert module.__all__
    assert [each for each in module.__all__ if not hasattr(module, each)] == []


@pytest.mark.parametrize(
    ("statement", "missing"),
    [
        ("import data_designer.engine.compiler", "compiler"),
        ("from data_designer.engine import compiler", "compiler"),
        ("from data_designer.engine.models.registry import ModelRegistry", "models.registry"),
        ("from data_designer.engine.processing.utils import concat_datasets", "concat_datasets"),
    ],
)
def test_a_missing_part_of_the_engine_is_refused_by_name(statement, missing):
    with pytest.raises(ImportError, match=f"{missing}`; installing `data-designer`"):
        exec(statement)  # noqa: S102


def test_probing_an_alias_for_a_name_is_no_error():
    assert not hasattr(importlib.import_module("data_designer.engine.errors"), "Other")


def test_an_installed_engine_is_kept_and_its_interface_replaced_on_request(full_python):
    code = """
from data_designer.interface import DataDesigner as Theirs
from warpline_designer.aliases import replace_interface
from data_designer.interface import DataDesigner as Kept
replace_interface()
import data_designer.integrations.opentelemetry
from data_designer import interface
from data_designer.engine.secret_resolver import PlaintextResolver
from data_designer.integrations.huggingface.client import HuggingFaceHubClient
for each in (Kept, PlaintextResolver, interface.DataDesigner, HuggingFaceHubClient):
    print(each.__module__.partition(".")[0])
"""
    assert output(code, python=full_python) == ["data_designer"] * 2 + ["warpline_designer"] * 2


def test_a_plugin_that_imports_the_engine_while_it_is_discovered_loads(tmp_path):
    engine = [name for name in aliases._ALIASES if name.startswith(aliases.ENGINE)]
    imports = "".join(f"from {name} import *\n" for name in engine)
    (tmp_path / "eager.py").write_text(
        f"""{imports}
from typing import Literal
from data_designer.config.seed_source import SeedSource
from data_designer.plugins import Plugin
class Source(SeedSource):
    seed_type: Literal["eager"] = "eager"
class Reader(SeedReader[Source]): ...
plugin = Plugin(
    plugin_type="seed-reader",
    config_qualified_name="eager.Source",
    impl_qualified_name="eager.Reader",
)
"""
    )
    (tmp_path / "eager-1.dist-info").mkdir()
    (tmp_path / "eager-1.dist-info/METADATA").write_text("Name: eager\nVersion: 1\n")
    (tmp_path / "eager-1.dist-info/entry_points.txt").write_text(
        "[data_designer.plugins]\neager = eager:plugin\n"
    )
    code = """
import data_designer.config as dd
import warpline.designer
from data_designer.config.seed_source_types import SeedSourceT
print("eager.Source" in repr(SeedSourceT))
"""
    assert output(code, tmp_path) == ["True"]


class Settings(ConfigBase):
    word: str


class Generator(generators.ColumnGenerator[Settings]):
    get_generation_strategy = generators.ColumnGeneratorCellByCell.get_generation_strategy


def test_a_generator_gets_the_form_that_it_does_not_write():
    class Plain(Generator):
        def generate(self, data):
            return {**data, "word": self.config.word}

    class Waiting(Generator):
        async def agenerate(self, data):
            return {**data, "word": self.config.word}

    async def both():
        settings = {"word": "hi"}
        return await Plain(settings, None).agenerate({}), Waiting(settings, None).generate({})

    assert asyncio.run(both()) == ({"word": "hi"}, {"word": "hi"})
    with pytest.raises(NotImplementedError, match="`Generator` needs a `generate`"):
        Generator({"word": "hi"}, None).generate({})


def test_a_secret_comes_from_the_first_resolver_that_has_it(tmp_path, monkeypatch):
    (tmp_path / "secrets.json").write_text('{"A": "file", "B": "file"}')
    monkeypatch.setenv("A", "environment")
    resolver = secret_resolver.CompositeResolver(
        [
            secret_resolver.EnvironmentResolver(),
            secret_resolver.SecretsFileResolver(tmp_path / "secrets.json"),
        ]
    )

    assert [resolver.resolve(name) for name in "AB"] == ["environment", "file"]
    with pytest.raises(SecretResolutionError, match=r"variable 'C'.*secrets\.json"):
        resolver.resolve("C")


def test_a_prompt_follows_its_media():
    image = {"type": "image_url", "image_url": {"url": "data:"}}

    messages = prompt_to_messages(user_prompt="u", system_prompt="s", multi_modal_context=[image])

    assert [message.to_dict() for message in messages] == [
        {"role": "system", "content": [{"type": "text", "text": "s"}]},
        {"role": "user", "content": [image, {"type": "text", "text": "u"}]},
    ]


def test_json_text_is_read_at_any_depth():
    row = {"a": '{"b": 1}', "c": ["2", "two", {"d": "null"}]}

    assert deserialize_json_values(row) == {"a": {"b": 1}, "c": [2, "two", {"d": None}]}
