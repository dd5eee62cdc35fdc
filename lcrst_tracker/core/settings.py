"""Validated settings.

Each setting is declared once, as a dataclass field. ROS parameters, parameter files, command-line
options and the reference page are all generated from that declaration.
"""

import dataclasses
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from .errors import InputError, make_unknown_name_error

ValueT = TypeVar("ValueT")
SettingsT = TypeVar("SettingsT", bound="Settings")

# For each type of setting: the type of the values that it accepts, and its name in error messages.
_ACCEPTED_TYPES: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    str: (str, "a string"),
}


@dataclass(frozen=True)
class ParameterSpec:
    """The type, description and allowed values of one setting."""

    value_type: type
    description: str
    value_range: tuple[float, float] | None = None  # inclusive
    choices: tuple[str, ...] = ()

    def validate_value(self, name: str, value: Any) -> Any:
        """Return `value` converted to `value_type`. 5 is accepted for 5.0, and 5.0 for 5.

        Raises:
            InputError: naming the setting `name`, if the type or the value is not allowed.
        """
        if self.value_type is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) and str(value).lower() in self.choices:
            value = str(value).lower()
        accepted_type, type_description = _ACCEPTED_TYPES[self.value_type]
        is_misplaced_bool = isinstance(value, bool) and self.value_type is not bool
        if not isinstance(value, accepted_type) or is_misplaced_bool:
            raise InputError(f"{name} must be {type_description}, not {value!r}")
        value = self.value_type(value)
        if self.value_range:
            minimum, maximum = self.value_range
            if not minimum <= value <= maximum:
                raise InputError(f"{name} must be from {minimum} to {maximum}, not {value!r}")
        if self.choices and value not in self.choices:
            raise make_unknown_name_error(name, value, self.choices)
        return value


def setting(
    default: ValueT,
    meaning: str,
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
) -> ValueT:
    """Declare a field of a `Settings` dataclass, as `dataclasses.field` does.

    Args:
        default: a bool, int, float or str, which also determines the type.
        meaning: the description in the ROS parameter descriptor and on the reference page.
        limits: the inclusive minimum and maximum of a number.
        choices: the allowed values of a string.
    """
    spec = ParameterSpec(type(default), meaning, limits, choices)
    return dataclasses.field(default=default, metadata={"spec": spec})


@dataclass(frozen=True)
class Settings:
    """Base class of frozen dataclasses of `setting` fields. Construction validates every field."""

    # Names that stored parameter files may contain. They are accepted and ignored.
    deprecated_names: ClassVar[frozenset[str]] = frozenset()

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            object.__setattr__(self, name, spec.validate_value(name, getattr(self, name)))

    @classmethod
    def get_specs(cls) -> dict[str, ParameterSpec]:
        """Return the declaration of each setting, by name."""
        return {field.name: field.metadata["spec"] for field in dataclasses.fields(cls)}

    def with_overrides(self: SettingsT, overrides: Mapping[str, Any]) -> SettingsT:
        """Return a copy with these values. An unknown name or invalid value is an `InputError`."""
        specs = self.get_specs()
        values = {
            name: value for name, value in overrides.items() if name not in self.deprecated_names
        }
        for name in values:
            if name not in specs:
                raise make_unknown_name_error("setting", str(name), specs)
        return dataclasses.replace(self, **values)


def parse_setting(text: str) -> tuple[str, Any]:
    """Split "NAME=VALUE". Booleans are converted here, and numbers by `Config.with_overrides`."""
    name, separator, value = (part.strip() for part in text.partition("="))
    if not (name and separator):
        raise InputError(f"a setting is NAME=VALUE, not {text!r}")
    return name.replace("-", "_"), {"true": True, "false": False}.get(value.lower(), value)
