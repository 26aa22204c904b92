"""From a name or a path, and the flags, to a `Repro`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firstbad.errors import BadInput, did_you_mean
from firstbad.repro import keys
from firstbad.repro.catalog import locate
from firstbad.repro.header import parse_header
from firstbad.repro.model import File, Launcher, Repro, name_of
from firstbad.text import read_bytes, read_text

MAX_SCRIPT_BYTES = 1 << 20
MAX_FILES_BYTES = 32 << 20


def load_repro(repro: str | Path, options: Mapping[str, Any]) -> Repro:
    """Read a script. Options that name a key of the header win over it; others are ignored."""
    path = locate(repro)
    script = read_text(path, MAX_SCRIPT_BYTES)
    header = parse_header(script, str(repro))

    def in_header(key: str) -> str:
        return f"{repro}:{header.line_of(key)}: {key}"

    table = dict(header.table)
    tools = table.pop("tool", {})
    ours = tools.get("firstbad", {}) if isinstance(tools, dict) else None
    if not isinstance(ours, dict):
        raise BadInput(f"{in_header('tool')} must be a table, as in [tool.firstbad].")
    if misplaced := next((key for key in table if key in keys.TOOL_KEYS), None):
        raise BadInput(f"{in_header(misplaced)} belongs under a [tool.firstbad] line.")
    fields = _read(table, keys.SCRIPT_KEYS, in_header) | _read(ours, keys.TOOL_KEYS, in_header)
    fields = _with_options(fields, options)
    fields["files"] = _snapshot(path.parent, fields.get("files", ()))
    return Repro(path.stem, str(path), path.name, script, header.span, **fields)


def load_repros(repros: Iterable[str | Path], options: Mapping[str, Any]) -> list[Repro]:
    """Each script once. Scripts of one name are told apart by their folders."""
    loaded = list({one.origin: one for one in (load_repro(r, options) for r in repros)}.values())
    named = []
    for one in loaded:
        twins = [other.origin for other in loaded if other.name == one.name]
        if len(twins) > 1:
            path = Path(one.origin).relative_to(os.path.commonpath(twins))
            one = replace(one, name=path.with_suffix("").as_posix())
        named.append(one)
    return named


def _with_options(fields: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    flags = _read({k: v for k, v in given.items() if k in keys.TOOL_KEYS}, keys.TOOL_KEYS, _flag)
    if "env" in flags:
        flags["env"] = tuple(sorted((dict(fields.get("env", ())) | dict(flags["env"])).items()))
    fields = fields | flags
    if "package" not in fields and len(fields.get("dependencies", ())) == 1:
        fields["package"] = name_of(fields["dependencies"][0])
    if fields.get("launcher_args") and fields.get("launcher", "direct") == Launcher.DIRECT:
        raise BadInput("launcher-args needs a launcher: torchrun or accelerate.")
    return fields


def _flag(key: str) -> str:
    return f"--{key}"


def _read(
    table: Mapping[str, object], readers: Mapping[str, keys.Reader], place: Callable[[str], str]
) -> dict[str, Any]:
    fields = {}
    for key, value in table.items():
        if key not in readers:
            raise BadInput(f"{place(key)} is not a known key.{did_you_mean(key, readers)}")
        try:
            fields[key.replace("-", "_")] = readers[key](value)
        except ValueError as error:
            raise BadInput(f"{place(key)} {error}") from None
    return fields


def _snapshot(folder: Path, names: tuple[str, ...]) -> tuple[File, ...]:
    files: dict[str, File] = {}
    room = MAX_FILES_BYTES
    for name in names:
        for path in _expand(folder, name):
            content = read_bytes(path, MAX_FILES_BYTES)
            room -= len(content)
            if room < 0:
                raise BadInput(f"files hold over the limit of {MAX_FILES_BYTES >> 20} MB together.")
            relative = path.relative_to(folder).as_posix()
            files[relative] = File(relative, content, os.access(path, os.X_OK))
    return tuple(files[name] for name in sorted(files))


def _expand(folder: Path, name: str) -> Iterator[Path]:
    path = Path(os.path.normpath(folder / name))
    if not path.is_relative_to(folder):
        raise BadInput(f"files names {name}, which is not in the script's folder or below it.")
    if not path.exists():
        raise BadInput(
            f"files names {name}, which is not beside the script."
            + did_you_mean(name, os.listdir(folder))
        )
    for found in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if found.is_file() and "__pycache__" not in found.parts:
            yield found
