"""One model for the flags, the variables and the config file, in that order of precedence."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from trtmon.channel.directory import default_directory
from trtmon.channel.units import parse_duration, parse_size
from trtmon.daemon.address import DEFAULT_LISTEN, Address
from trtmon.gates.operational import Thresholds

PREFIX = "TRTMON_"
_MAX_FILE_BYTES = 1 << 20
_DEFAULT = Thresholds()
_LEAK_SAMPLES = 8  # the fewest in a window that show a trend
_LONGEST_BEAT = 1.0  # a worker's heartbeat comes each interval, or this often if that is sooner
_SECONDS, _BYTES = {"h": 3600, "m": 60, "s": 1}, {"GiB": 1 << 30, "MiB": 1 << 20}
_UNITS = {"after": _SECONDS, "window": _SECONDS, "interval": _SECONDS, "growth": _BYTES, "budget": _BYTES}


class BadSetting(Exception):
    """The message is one line, which names the setting, where it came from, and the fix."""


def _is_none(value: object) -> bool:
    return str(value).strip().lower() == "none"


def _optional(parse: Callable[[Any], Any]) -> PlainValidator:
    return PlainValidator(lambda value: None if _is_none(value) else parse(value))


def _interval(value: Any) -> float:
    if not 0.01 <= (seconds := parse_duration(value)) <= 3600:
        raise ValueError(f"{value!r} is out of range: give from 10ms to 1h")
    return seconds


def _share(value: Any) -> float:
    text = str(value).strip()
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"{value!r} is not a share: write it like 0.95 or 95%") from None


def _count(value: Any) -> int:
    if not str(value).strip().isdecimal():
        raise ValueError(f"{value!r} is not a whole number")
    return int(value)


def _names(value: Any) -> frozenset[str]:
    names = map(str, value) if isinstance(value, list) else str(value).replace(",", " ").split()
    return frozenset(names) - {"none"}


def _path(value: Any) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError(f"{value!r} is not a path")
    return os.path.abspath(value)


Duration = Annotated[float, PlainValidator(parse_duration)]
DurationOrNone = Annotated[float | None, _optional(parse_duration)]
Size = Annotated[int, PlainValidator(parse_size)]
SizeOrNone = Annotated[int | None, _optional(parse_size)]
Share = Annotated[float, PlainValidator(_share)]
Path = Annotated[str, PlainValidator(_path)]
PathOrNone = Annotated[str | None, _optional(_path)]


def _limit(name: str, description: str) -> Any:
    return Field(getattr(_DEFAULT, name), description=description)


class Limits(BaseModel):
    """The settings that a workload can have its own values for."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    stuck_after: Duration = _limit("stuck_after", "how long a callback, an enqueue or a wait may take")
    span_stuck_after: Duration = _limit(
        "span_stuck_after", "how long a span with no limit of its own may take"
    )
    load_stuck_after: Duration = _limit(
        "load_stuck_after", "how long loading an engine or a context may take"
    )
    build_stuck_after: DurationOrNone = _limit("build_stuck_after", "how long a build may take")
    stale_after: Duration = _limit("stale_after", "how old a live worker's heartbeat may be")
    failure_share: Share = _limit("failure_share", "the share of a method's calls that may fail")
    failure_window: Duration = _limit("failure_window", "how long that share must be exceeded")
    failure_min_calls: Annotated[int, PlainValidator(_count)] = _limit(
        "failure_min_calls", "the fewest calls from which that share is judged"
    )
    leak_window: Duration = _limit("leak_window", "the shortest time over which a leak is looked for")
    leak_min_growth: Size = _limit("leak_min_growth", "the least growth that is a leak")
    headroom_share: Share = _limit("headroom_share", "how full memory may be while it is still growing")
    headroom_full_share: Share = _limit("headroom_full_share", "how full memory may be at all")
    memory_budget: SizeOrNone = _limit("memory_budget", "what one worker may use of one GPU")
    graph_budget: SizeOrNone = _limit("graph_budget", "what one worker's graph pool may reserve on one GPU")
    disabled_gates: Annotated[frozenset[str], PlainValidator(_names)] = _limit(
        "disabled", "gates to turn off, separated by commas"
    )

    def applied_to(self, base: Thresholds) -> Thresholds:
        given = {name: getattr(self, name) for name in self.model_fields_set & Limits.model_fields.keys()}
        if "disabled_gates" in given:
            given["disabled"] = given.pop("disabled_gates")
        return replace(base, **given)

    @field_validator("*")
    @classmethod
    def _is_usable(cls, value: Any, info: ValidationInfo) -> Any:
        """One at a time, so that the error says where the value came from."""
        if (name := info.field_name) in Limits.model_fields:
            Limits.model_construct(None, **{name: value}).applied_to(_DEFAULT)
        return value


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, enable_decoding=False, validate_default=False, frozen=True
    )

    config: PathOrNone = Field(None, description="a TOML file with any of these settings")
    dir: Path = Field(default_factory=default_directory, description="the directory shared with the workers")
    interval: Annotated[float, PlainValidator(_interval)] = Field(1.0, description="the time between samples")
    listen: Annotated[Address, PlainValidator(Address.parse)] = Field(
        Address.parse(DEFAULT_LISTEN), description="HOST:PORT for HTTP; with no host, every interface"
    )
    web_config_file: PathOrNone = Field(None, description="a YAML file that turns on TLS and authentication")
    log_format: Literal["auto", "json", "console"] = Field(
        "auto", description="json, console, or auto: JSON unless on a terminal"
    )
    log_level: Literal["info", "warning", "error"] = Field("info", description="info, warning or error")
    workloads: dict[str, Limits] = Field({})  # only in the file

    def thresholds_of(self, workload: str) -> Thresholds:
        general = self._general()
        return self.workloads[workload].applied_to(general) if workload in self.workloads else general

    def conflicts(self) -> Iterator[tuple[list[str], str]]:
        """The keys of each threshold that cannot work at this interval, and why."""
        for name, problem in _at_odds(self._general(), self.interval):
            yield [name], problem
        for workload in self.workloads:
            for _, problem in _at_odds(self.thresholds_of(workload), self.interval):
                yield ["workloads", workload], problem

    def _general(self) -> Thresholds:
        window = max(_DEFAULT.leak_window, _LEAK_SAMPLES * self.interval)
        return self.applied_to(replace(_DEFAULT, leak_window=window))

    def as_toml(self) -> str:
        """A config file that gives these same settings."""
        general = self.model_copy(update={"leak_window": self._general().leak_window})
        tables: list[tuple[str, Limits, Iterable[str]]] = [("", general, self.flags())]
        for workload, limits in self.workloads.items():
            tables.append((f"\n[workloads.{_quoted(workload)}]\n", limits, sorted(limits.model_fields_set)))
        return "".join(
            heading
            + "".join(f"{n} = {_quoted(spelt(n, getattr(model, n)))}\n" for n in names if n != "config")
            for heading, model, names in tables
        )

    @classmethod
    def flags(cls) -> dict[str, FieldInfo]:
        """The settings that are also flags and variables, the thresholds last."""
        named = ((name, field) for name, field in cls.model_fields.items() if name != "workloads")
        return dict(sorted(named, key=lambda pair: pair[0] in Limits.model_fields))

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        variables = {name: value for name, value in env_settings().items() if name in cls.flags()}
        path = init_settings().get("config") or variables.get("config")
        in_file = _read_file(path) if path and not _is_none(path) else {}
        return init_settings, *(InitSettingsSource(settings_cls, values) for values in (variables, in_file))


def _at_odds(thresholds: Thresholds, interval: float) -> Iterator[tuple[str, str]]:
    least, beat = _LEAK_SAMPLES * interval, min(interval, _LONGEST_BEAT)
    if thresholds.leak_window < least and "memory_leak" not in thresholds.disabled:
        problem = f"leak_window is {thresholds.leak_window:g}s, too short for {_LEAK_SAMPLES} samples"
        yield "leak_window", f"{problem} at an interval of {interval:g}s: give at least {least:g}s"
    # Even with stale_worker off, it says which workers are live and whose memory figures are current.
    if thresholds.stale_after <= beat:
        problem = f"stale_after is {thresholds.stale_after:g}s, but heartbeats are {beat:g}s apart"
        yield "stale_after", f"{problem}: give more, or a shorter interval to the daemon and its workers"


def spelt(name: str, value: object) -> str:
    """A setting's value as a person would type it."""
    if isinstance(value, frozenset):
        return ",".join(sorted(value)) or "none"
    if isinstance(value, float | int) and name.endswith(tuple(_UNITS)):
        units = next(units for ending, units in _UNITS.items() if name.endswith(ending))
        unit = next((unit for unit, size in units.items() if value % size == 0), None)
        return f"{int(value // units[unit])}{unit}" if unit else str(value)
    return "none" if value is None else str(value)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def load_settings(flags: Mapping[str, Any]) -> Settings:
    """`flags` has only those that were given. Raises `BadSetting`."""
    try:
        settings = Settings(**flags)
    except ValidationError as error:
        fault: tuple[list[str], str] | None = _explained(error)
    else:
        fault = next(settings.conflicts(), None)
    if fault is None:
        return settings
    keys, problem = fault
    message = f"{_origin(keys, flags)}: {problem}"
    raise BadSetting(message if message.isprintable() else repr(message))


def _explained(error: ValidationError) -> tuple[list[str], str]:
    first = error.errors()[0]
    keys = [str(key) for key in first["loc"]]
    problem = first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        known = Limits.model_fields if len(keys) > 1 else Settings.model_fields
        guess = get_close_matches(keys[-1].lower().replace("-", "_"), known, n=1)
        problem = "there is no such setting; " + (
            f"did you mean {guess[0]}?" if guess else "see `trtmon serve --help`"
        )
        if keys == ["workload"]:
            problem = f"a worker takes this from {PREFIX}WORKLOAD; its thresholds go under [workloads.NAME]"
        elif len(keys) > 1 and isinstance(first["input"], dict):
            problem = f"quote a name that has a dot: [workloads.{_quoted('.'.join(keys[1:]))}]"
        elif len(keys) > 1 and keys[-1] in Settings.model_fields:
            problem = "a workload cannot have its own; move it above the first [table]"
    elif first["type"] != "value_error":
        problem = f"{first['input']!r:.60} is not valid. {problem}"
    return keys, problem


def _origin(keys: list[str], flags: Mapping[str, Any]) -> str:
    if keys[0] in flags:
        return "--" + keys[0].replace("_", "-")
    if keys[0] in Settings.flags() and os.environ.get(variable := PREFIX + keys[0].upper()):
        return variable
    return f"{'.'.join(keys)} in {flags.get('config') or os.environ.get(PREFIX + 'CONFIG')}"


def _read_file(path: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise BadSetting(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB: is it the config file?")
        values = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise BadSetting(f"cannot read the config file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise BadSetting(f"{path} is not UTF-8 (byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadSetting(f'{path} is not TOML: {error}. Values with units need quotes, as in "30s"') from None
    if "config" in values:
        raise BadSetting(f"config in {path}: one config file cannot name another")
    return values
