"""What counts as an edit of a function."""

import subprocess
import sys

import pytest

from warpline_designer.fingerprint import Code

SOURCE = """
import argparse, collections, functools, logging, re, threading
import jinja2, numpy as np, pandas as pd
from pydantic import BaseModel, Field

ARGS = argparse.Namespace(tone="kind", rows=10, voice="low")
WORDS = {"oak", "elm", "ash"}
PATTERN = re.compile("a+")
TEMPLATE = jinja2.Template("Hello {{ name }}")
WEIGHTS = np.zeros(5000)
PRICES = pd.DataFrame({"price": [1.25]})
CALLS = []
LOCK = threading.Lock()
UNUSED = "one"

GREET = "Dear {}".format
COUNTS = collections.defaultdict(lambda: 11)

@functools.singledispatch
def shown(value):
    return "other"

shown.register(int, lambda value: "number")

def voice(options):
    return options.voice

class Answer(BaseModel):
    "For the model."
    text: str = Field(description="Short.")

class Rule:
    def __init__(self, least):
        self.least = least
    @property
    def most(self):
        return self.least + 100

RULE = Rule(5)

@functools.lru_cache
def helper(number, step=2):
    return number and helper(number - step)

def by_name():
    return "found"

def make(factor):
    def function(row):
        # A comment.
        CALLS.append(row)
        used = [WORDS, PATTERN, TEMPLATE, WEIGHTS, PRICES, LOCK, Answer, RULE, logging.getLogger()]
        used += [GREET, COUNTS, shown, voice(ARGS), globals()["by_name"]]
        return [helper(4) * factor for _ in used], ARGS.tone, row in {"x", "y", "z"}
    return function

function = functools.partial(make(3))
"""


def code_of(source):
    names = {"__name__": "__notebook__"}
    exec(source, names)  # noqa: S102
    return Code(names["function"]), names


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ("* factor", "+ factor", True),
        ("make(3)", "make(4)", True),
        ("step=2", "step=1", True),
        ("number - step", "number + step", True),
        ('"kind"', '"curt"', True),
        ('"elm"', '"yew"', True),
        ('"a+"', '"b+"', True),
        ("Hello", "Goodbye", True),
        ("np.zeros(5000)", "np.zeros(5000); WEIGHTS[2500] = 1", True),
        ("1.25", "1.5", True),
        ('"Short."', '"Long."', True),
        ("text: str", "text: int", True),
        ("Rule(5)", "Rule(6)", True),
        ("+ 100", "+ 101", True),
        ("Dear", "Hi", True),
        ("lambda: 11", "lambda: 12", True),
        ('"number"', '"integer"', True),
        ('"low"', '"loud"', True),
        ("For the model.", "For any model.", True),
        ('"found"', '"lost"', True),
        ("# A comment.", "# Another,\n        # and longer.", False),
        ('"one"', '"two"', False),
        ("rows=10", "rows=20", False),
    ],
)
def test_only_what_a_function_uses_is_an_edit(old, new, is_edit):
    assert old in SOURCE
    before, after = code_of(SOURCE)[0], code_of(SOURCE.replace(old, new))[0]
    assert (before.fingerprint != after.fingerprint) == is_edit


def test_what_a_run_itself_changed_is_no_edit_and_what_the_user_changes_is():
    code, names = code_of(SOURCE)
    names["function"]("x")
    code.note_run()
    assert Code(names["function"]).fingerprint == code.fingerprint
    names["WORDS"].add("fir")
    assert Code(names["function"]).fingerprint != code.fingerprint


def test_another_process_gets_the_same_fingerprint():
    show = f"{SOURCE}from warpline_designer.fingerprint import *\nprint(Code(function).fingerprint)"
    first, second = (subprocess.check_output([sys.executable, "-c", show]) for _ in range(2))
    assert first == second


def test_a_web_of_objects_and_one_that_cannot_be_read_are_hashed():
    class Node:
        pass

    class Sealed(dict):
        def items(self):
            raise RuntimeError

    nodes = [Node() for _ in range(400)]
    for node in nodes:
        node.others = [*nodes, Sealed()]
    before = Code(lambda: nodes).fingerprint
    nodes[1].weight = 2
    assert Code(lambda: nodes).fingerprint != before


def test_a_module_that_a_function_imports_for_itself_counts(tmp_path, monkeypatch):
    def function():
        from own_package import prompts

        return prompts.OPENING

    (tmp_path / "own_package").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    found = []
    for source in ["OPENING = 'a'", "OPENING = 'a'; OTHER = 1", "OPENING = 'b'"]:
        (tmp_path / "own_package/prompts.py").write_text(source)
        found.append(Code(function).fingerprint)
        del sys.modules["own_package"], sys.modules["own_package.prompts"]
    assert found[0] == found[1] != found[2]
