"""Turn frozen types into JSON-like data, and back."""

import json
from typing import Any, Self

import msgspec

SCHEMA = 1


class Serial:
    """Gives a dataclass its stored form."""

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Build one. Unknown keys are ignored, and missing ones get their defaults."""
        return msgspec.convert(data, cls)


def as_json(thing: object, attributes: str, **more: object) -> dict[str, Any]:
    """Return the named attributes, and `more`, as `--json` prints them."""
    data = {name: getattr(thing, name) for name in attributes.split()} | more
    plain: dict[str, Any] = json.loads(json.dumps(data, default=_nested))
    return plain


def _nested(thing: Any) -> object:
    return thing.to_dict() if hasattr(thing, "to_dict") else vars(thing)
