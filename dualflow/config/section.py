"""What every part of the config has in common."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from dualflow.errors import suggest


def several(value: Any) -> tuple[Any, ...]:
    """Return a list as it is, and a single item as a list of one."""
    single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return (value,) if single else tuple(value)


Texts = Annotated[tuple[str, ...], BeforeValidator(several)]


class Section(BaseModel):
    """A frozen group of keys. An unknown key is an error, and an empty one takes its default."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'.{cls._hint(str(key))}")
        choices = {key for key in given if "Literal" in str(cls.model_fields[key].annotation)}
        choices.discard("targets")  # which holds names as well
        return {
            key: value.strip().lower() if key in choices and isinstance(value, str) else value
            for key, value in given.items()
            if value is not None
        }

    @classmethod
    def _hint(cls, key: str) -> str:
        """Return where a misplaced key belongs, or else the nearest key of this section."""
        for section in Section.__subclasses__():
            name = section.__name__
            home = "data" if name.endswith("Keys") else name.removesuffix("Config")
            if key in section.model_fields and home:
                return f" It belongs under '{home.lower()}:'."
        return suggest(key, cls.model_fields) or f" The keys are {', '.join(cls.model_fields)}."
