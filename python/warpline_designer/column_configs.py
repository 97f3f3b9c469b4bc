"""From a column's configuration to the user's code, and to the `Column` that runs it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from data_designer.config.errors import InvalidConfigError
from data_designer.plugins.plugin import PluginType
from data_designer.plugins.registry import PluginRegistry

from .columns import Column, FunctionColumn, Validator
from .fingerprint import Code
from .resources import ResourceProvider, Surroundings
from .tasks import Task


def python_column(config: Any, surroundings: Surroundings) -> Column | None:
    """None for a column that the engine makes itself."""
    if (code := code_of(config)) is None:
        return None
    if config.column_type == "validation":
        return Validator(config, code, surroundings)
    make = _custom_column if config.column_type == "custom" else _plugin_column
    return make(config, code, surroundings)


def plugin_class(kind: PluginType, name: str) -> Any:
    """The class of the installed plugin of this kind and name, if there is one."""
    plugins = PluginRegistry().get_plugins(kind)
    return next((plugin.impl_cls for plugin in plugins if plugin.name == name), None)


def _custom_column(config: Any, code: Code, surroundings: Surroundings) -> Column:
    function, params = config.generator_function, config.generator_params
    column = FunctionColumn(config, code, surroundings, config.generation_strategy)
    taken = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    first = "row" if config.generation_strategy == "cell_by_cell" else "df"
    if taken[:1] != [first]:
        raise InvalidConfigError(
            f"column `{config.name}`: under its `generation_strategy`, the function's first "
            f"parameter must be `{first}`; rename it, or choose the other strategy"
        )

    def call(data: Any, task: Task) -> Any:
        if len(taken) < 3:
            return function(*(data, params)[: len(taken)])
        models = surroundings.models(functools.partial(column.call_model, task))
        aliases = config.model_aliases
        return function(
            data, params, {name: models.get_model(model_alias=name) for name in aliases}
        )

    column.function = call
    column.is_async = inspect.iscoroutinefunction(inspect.unwrap(function))
    return column


def _plugin_column(config: Any, code: Code, surroundings: Surroundings) -> Column:
    def call_model(request: Mapping[str, Any]) -> Future[dict[str, Any]]:
        return column.call_model(None, request)

    generator_class = plugin_class(PluginType.COLUMN_GENERATOR, config.column_type)
    generator = generator_class(config, ResourceProvider(surroundings, call_model))
    from_scratch = generator.can_generate_from_scratch and not config.required_columns
    strategy = "full_column" if from_scratch else generator.get_generation_strategy()
    column = FunctionColumn(config, code, surroundings, strategy)
    name = "generate_from_scratch" if from_scratch else "generate"
    # The base class's own `async` method would only hand the work to a few threads.
    async_home = getattr(generator_class, f"a{name}").__module__
    column.is_async = not async_home.startswith(("data_designer.engine.", f"{__package__}."))
    method = getattr(generator, f"a{name}" if column.is_async else name)
    column.function = lambda data, _: method(len(data) if from_scratch else data)
    generator.log_pre_generation()
    return column


def code_of(config: Any) -> Code | None:
    """The user's code behind a column. None for one that the engine makes itself."""
    if config.column_type == "custom":
        return Code(config.generator_function, config.generator_params)
    if config.column_type == "validation" and config.validator_type == "local_callable":
        params = config.validator_params
        return Code(params.validation_function, params.output_schema, config.batch_size)
    generator_class = plugin_class(PluginType.COLUMN_GENERATOR, config.column_type)
    settings = config.model_copy(update={"drop": False})
    return Code(generator_class, settings) if generator_class else None
