"""The `models` of a custom column."""

import json
import time

import data_designer.config as dd
import pytest
from building import custom, designer, losses, numbered, values
from provider import text_of

from warpline.designer import DataDesigner, DataDesignerGenerationError
from warpline_designer import settings
from warpline_designer.facade import from_engine


def calling(call):
    """A builder of one row whose column `x` holds what `call` gets from the model."""

    def function(row, generator_params, models):
        return {**row, "x": call(models["m"])}

    return numbered(1).add_column(custom("x", function, models=["m"]))


def test_a_parser_gets_corrections_and_then_restarts(tmp_path, provider):
    replies = iter(["one", "two", "3"])
    provider.reply = lambda request: next(replies)

    def number(text):
        if not text.isdigit():
            raise from_engine("models.parsers.errors", "ParserException")("Digits, please.")
        return int(text)

    def call(model):
        limits = {"max_correction_steps": 1, "max_conversation_restarts": 1}
        value, trace = model.generate("Count.", parser=number, system_prompt="Be brief.", **limits)
        return [str(value), *(f"{message.role}: {message.content}" for message in trace)]

    results = designer(tmp_path, provider).create(calling(call), num_records=1)
    assert values(results, "x") == [["3", "system: Be brief.", "user: Count.", "assistant: 3"]]
    last_words = [text_of(request["messages"][-1]) for request in provider.requests]
    assert last_words == ["Count.", "Digits, please.", "Count."]


def test_a_call_sends_its_own_parameters(tmp_path, provider):
    given = {"temperature": 0.25, "max_tokens": 900, "stop": ["."], "seed": 7}
    builder = calling(lambda model: model.generate("Hi", extra_body={"top_k": 3}, **given)[0])
    builder.model_configs[0].inference_parameters.max_tokens = 10
    designer(tmp_path, provider).create(builder, num_records=1)
    assert provider.requests[0].items() >= {**given, "top_k": 3}.items()

    with pytest.raises(DataDesignerGenerationError, match="cannot set `extra_headers`"):
        builder = calling(lambda model: model.generate("Hi", extra_headers={"a": "b"}))
        designer(tmp_path, provider).create(builder, num_records=1)


def test_the_same_prompt_twice_gets_two_answers_and_an_empty_one_is_asked_again(tmp_path, provider):
    replies = iter(["", "first", "<think>Hm.</think>second"])
    provider.reply = lambda request: next(replies)
    builder = calling(lambda model: [model.generate("Hi")[0] for _ in range(2)])
    results = designer(tmp_path, provider).create(builder, num_records=1)
    assert values(results, "x") == [["first", "second"]]


def test_a_function_may_catch_a_refusal_but_not_a_bad_key(tmp_path, provider):
    def call(model):
        try:
            return model.generate("Hi")[0]
        except Exception as error:  # noqa: BLE001
            return type(error).__name__

    provider.reply = lambda request: 400
    results = designer(tmp_path, provider).create(calling(call), num_records=1)
    assert values(results, "x") == ["ModelBadRequestError"]
    provider.reply = lambda request: 401
    with pytest.raises(DataDesignerGenerationError, match="401"):
        designer(tmp_path, provider).create(calling(call), num_records=1)


def test_a_failed_call_keeps_its_reason(tmp_path, provider):
    provider.reply = lambda request: 400 if text_of(request["messages"][0]) == "1" else "fine"

    def ask(row, generator_params, models):
        return {**row, "x": models["m"].generate(str(row["n"]))[0]}

    builder = numbered(3).add_column(custom("x", ask, models=["m"]))
    results = designer(tmp_path, provider).create(builder, num_records=3)
    assert results.artifact_storage.read_metadata()["drop_reasons"] == {"rejected": 1}
    assert "400" in losses(results)[0]


def test_a_resolved_secret_reaches_the_provider_and_no_file(tmp_path, provider):
    class Vault:
        def resolve(self, secret):
            return {"the-key": "LOOKS_LIKE_A_VARIABLE"}[secret]

    providers = [
        dd.ModelProvider(name="local", endpoint=provider.url, api_key="the-key"),
        dd.ModelProvider(name="unused", endpoint=provider.url, api_key="unknown"),
    ]
    made = DataDesigner(
        tmp_path, model_providers=providers, secret_resolver=Vault(), auto_configure_logging=False
    )
    made.create(calling(lambda model: model.generate("Hi")[0]), num_records=1)
    assert provider.headers[0]["Authorization"] == "Bearer LOOKS_LIKE_A_VARIABLE"
    assert not any(
        b"LOOKS_LIKE" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    )


def test_a_resolver_works_with_replicas_from_the_home_folder(tmp_path, provider, monkeypatch):
    class Vault:
        def resolve(self, secret):
            return secret.upper()

    entry = {"name": "local", "endpoints_file": "servers.txt", "api_key": "the-key"}
    (tmp_path / "providers.yaml").write_text(json.dumps({"providers": [entry]}))
    (tmp_path / "servers.txt").write_text(provider.url)
    monkeypatch.setattr(settings, "MODEL_PROVIDERS_FILE_PATH", tmp_path / "providers.yaml")
    made = DataDesigner(tmp_path, secret_resolver=Vault(), auto_configure_logging=False)
    made.create(calling(lambda model: model.generate("Hi")[0]), num_records=1)
    assert provider.headers[-1]["Authorization"] == "Bearer THE-KEY"


def test_models_can_be_tried_outside_a_run(tmp_path, provider, monkeypatch):
    made = designer(tmp_path, provider)
    monkeypatch.setattr(made, "get_default_model_configs", lambda: numbered(1).model_configs)
    model = made.get_models(["m"])["m"]
    provider.reply = lambda request: '{"a": 1}'
    assert model.generate("Hi", parser=json.loads)[0] == {"a": 1}
    provider.reply = lambda request: 400
    with pytest.raises(from_engine("models.errors", "ModelBadRequestError")):
        model.generate("Hi")
    assert len(provider.requests) == 2 and not any(tmp_path.iterdir())


def test_long_work_between_calls_is_no_stall(tmp_path, provider):
    builder = calling(lambda model: time.sleep(2) or model.generate("Hi")[0])
    made = designer(tmp_path, provider, no_progress_timeout_seconds=1)
    assert values(made.create(builder, num_records=1), "x") == ["Re: Hi"]


def test_a_facade_that_is_kept_serves_later_rows_and_runs(tmp_path, provider):
    kept = {}

    def ask(row, generator_params, models):
        return {**row, "x": kept.setdefault("model", models["m"]).generate(str(row["n"]))[0]}

    builder = numbered(12, cap=1).add_column(custom("x", ask, models=["m"]))
    for _ in range(2):
        results = designer(tmp_path, provider).create(builder, num_records=12)
        assert values(results, "x") == [f"Re: {n}" for n in range(12)]
