"""Pair the strings in Python and in configs with the names that they are given."""

import ast
import contextlib
import json
import tomllib
from collections.abc import Iterator
from typing import Any

_LARGEST_CONFIG = 200_000


def in_python(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        pairs: list[tuple[ast.AST | str | None, ast.AST | None]] = []
        if isinstance(node, ast.Assign):
            pairs = [(target, node.value) for target in node.targets]
        elif isinstance(node, ast.AnnAssign):
            pairs = [(node.target, node.value)]
        elif isinstance(node, ast.Dict):
            pairs = [*zip(node.keys, node.values, strict=True)]
        elif isinstance(node, ast.Call):
            # As in `getenv("NAME", "default")` and `add_argument("--name", default="...")`.
            first = node.args[0] if node.args else None
            pairs = [(first if k.arg == "default" else k.arg, k.value) for k in node.keywords]
            if _name(node.func) in ("get", "getenv", "putenv", "setdefault"):
                pairs += [(first, second) for second in node.args[1:2]]
        for name, value in pairs:
            if isinstance(value, ast.List | ast.Tuple | ast.Set):
                yield from ((_singular(_name(name)), one) for one in strings(*value.elts))
            else:
                yield from ((_name(name), one) for one in strings(value))


def strings(*nodes: ast.AST | None) -> list[str]:
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def in_a_config(file: str, text: str) -> Iterator[tuple[str, str]]:
    """Also where no one line has both: in a list, in a block, or as `name` and `value`."""
    waiting, seen = [("", _loaded(file, text))], set()
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, str):
            yield from ((name, line.strip()) for line in value.splitlines())
        elif id(value) not in seen:  # YAML can repeat a part many times over
            seen.add(id(value))
            if isinstance(value, list):
                waiting += [(_singular(name), item) for item in reversed(value)]
            elif isinstance(value, dict):
                names = {"value": value.get("name") or value.get("key") or name}
                waiting += [(str(names.get(key, key)), value[key]) for key in reversed(value)]


def _loaded(file: str, text: str) -> Any:
    import yaml

    with contextlib.suppress(ValueError, RecursionError, yaml.YAMLError):
        if len(text) > _LARGEST_CONFIG:
            return None
        if file.endswith((".yaml", ".yml")):
            return [*yaml.load_all(text, yaml.BaseLoader)]
        if file.endswith(".json"):
            return json.loads(text.removeprefix("\ufeff"), parse_int=str)
        if file.endswith(".toml"):
            return tomllib.loads(text.removeprefix("\ufeff"))
    return None


def _singular(name: str) -> str:
    return name[:-1] if name.lower().endswith("s") and not name.lower().endswith("ss") else name


def _name(node: ast.AST | str | None) -> str:
    if isinstance(node, ast.Subscript):
        return _name(node.slice)
    names = (node, *(getattr(node, field, None) for field in ("id", "attr", "value")))
    return next((name for name in names if isinstance(name, str)), "")
