"""Checks settings from a config against the annotations of whatever takes them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, Unpack, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from data_pipelines.errors import did_you_mean
from graphmamba.errors import SettingError, unknown_choice

T = TypeVar("T")
Rate = Annotated[float, Field(ge=0, lt=1)]
_RULES = ConfigDict(strict=True, allow_inf_nan=False)


class Settings(BaseModel):
    """A checked section of the config, or of a saved model."""

    model_config = ConfigDict(frozen=True, extra="forbid", **_RULES)


def parse(kind: Any, value: Any, name: str) -> Any:
    """``value`` as a ``kind``, or an error that names the option."""
    is_section = isinstance(kind, type) and issubclass(kind, Settings)
    try:
        return TypeAdapter(kind, config=None if is_section else _RULES).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join([name, *map(str, first["loc"] if is_section else ())]).lstrip(".")
        if first["type"] == "extra_forbidden":
            known = kind.model_fields if len(first["loc"]) == 1 else ()
            hint = did_you_mean(path, [f"{name}.{key}".lstrip(".") for key in known])
            raise SettingError(f'Unknown option "{path}".{hint}') from error
        if first["type"] == "missing":
            raise SettingError(f'The option "{path}" is missing.') from error
        cause = first["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise SettingError(f"{path}={first['input']} is not valid: it {cause}.") from error


def _keywords(function: Callable[..., Any]) -> tuple[dict[str, Any], bool]:
    """Each keyword's annotation, also within ``**options: Unpack[...]``, and whether any other keyword is taken."""
    parameters = inspect.signature(function).parameters.values()
    named = {x.name: x.annotation for x in parameters if x.kind is not x.VAR_KEYWORD}
    rest = [x.annotation for x in parameters if x.kind is x.VAR_KEYWORD]
    if rest and get_origin(rest[0]) is Unpack:
        return named | get_args(rest[0])[0].__annotations__, False
    return named, bool(rest)


def call_with(function: Callable[..., T], options: Mapping[str, Any], section: str, **known: Any) -> T:
    """Calls ``function`` with a config section's ``options``, and those of ``known`` that it names."""
    parameters, takes_any = _keywords(function)
    arguments = {key: value for key, value in known.items() if key in parameters}
    for key, value in options.items():
        if key not in parameters and not takes_any:
            raise unknown_choice(f"{section} option", key, parameters.keys() - known.keys())
        # A user's own class or loader is given its options as they are.
        is_ours = getattr(function, "func", function).__module__.startswith(("graphmamba.", "data_pipelines."))
        arguments[key] = parse(parameters[key], value, f"{section}.{key}") if is_ours else value
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError as error:
        raise SettingError(f"The {section} cannot be built: {error}. Add it as +{section}.<name>=<value>.") from error
    return function(**arguments)
