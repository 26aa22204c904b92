"""Check the options that say where and how probes run."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from firstbad.commands.inputs.catalog import clone, is_clone
from firstbad.commands.inputs.text import typed_path
from firstbad.commands.options import Options
from firstbad.model.basics.dates import end_of
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.sandbox import Rights
from firstbad.model.settings import MAX_JOBS, Settings

DEVICES = ("auto", "cuda", "cpu")
DEFAULT_MAX_DISK = 30.0


def read_settings(options: Mapping[str, Any]) -> Settings:
    for name in options.keys() - Options.__optional_keys__:
        raise BadInput(f"{name} is not an option.{did_you_mean(name, Options.__optional_keys__)}")
    given = {name: value for name, value in options.items() if value is not None}
    device, jobs = given.get("device", "auto"), given.get("jobs")
    max_disk = given.get("max_disk", DEFAULT_MAX_DISK)
    if device not in DEVICES:
        raise BadInput(f"--device must be one of {', '.join(DEVICES)}, not {device!r}.")
    if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= MAX_JOBS):
        raise BadInput(f"--jobs must be a whole number from 1 to {MAX_JOBS}, not {jobs!r}.")
    if not isinstance(max_disk, int | float) or not max_disk >= 0:
        raise BadInput(f"--max-disk must be a number of gigabytes, not {max_disk!r}.")
    if {"ray", "exec_prefix"} <= given.keys():
        raise BadInput("--ray and --exec-prefix both say where probes run. Pass one of them.")
    return Settings(
        home=home_folder(given.get("home")),
        cache=cache_folder(given.get("cache")),
        index_url=given.get("index_url"),
        device=device,
        python=str(given["python"]) if "python" in given else None,
        as_of=end_of(given["as_of"], "--as-of") if "as_of" in given else None,
        torch_backend=given.get("torch_backend"),
        jobs=jobs,
        max_bytes=max_disk * 1e9,
        pre=bool(given.get("pre")),
        rerun=bool(given.get("rerun")),
        plain=bool(given.get("plain")),
        ray=_address(given["ray"]) if "ray" in given else None,
        exec_prefix=_prefix(given["exec_prefix"]) if "exec_prefix" in given else (),
        rights=Rights(
            network=bool(given.get("network")),
            writable=_writable(given.get("writable", ())),
            no_sandbox=bool(given.get("no_sandbox")),
        ),
    )


def _writable(given: str | Path | Sequence[str | Path]) -> tuple[str, ...]:
    names = [given] if isinstance(given, str | Path) else given
    paths = sorted({os.path.realpath(typed_path(name)) for name in names if name})
    if "/" in paths:
        raise BadInput("--writable / would leave nothing of the sandbox. Pass --no-sandbox.")
    return tuple(paths)


def _address(given: object) -> str:
    address = str(given).strip()
    named = re.fullmatch(r"(?:ray://)?(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if address != "auto" and not (named and int(named[1]) < 65536):
        raise BadInput(
            f"--ray must name a running cluster as HOST:PORT, ray://HOST:PORT or auto, "
            f"not {address!r}."
        )
    return address


def _prefix(given: str | Sequence[str]) -> tuple[str, ...]:
    try:
        words = shlex.split(given) if isinstance(given, str) else [str(word) for word in given]
    except ValueError as error:
        raise BadInput(f"--exec-prefix: {str(error).lower()} in {given!r}.") from None
    if not words:
        raise BadInput('--exec-prefix must be a command, such as "srun --gpus 2".')
    if not shutil.which(program := os.path.expanduser(words[0])) or "\0" in "".join(words):
        raise BadInput(f"--exec-prefix: there is no program {words[0]} here.")
    return (program, *words[1:])


def home_folder(home: str | Path | None) -> Path:
    # In a clone, an installed firstbad shares the store of `nox -s`, unless it has its own there.
    in_clone = is_clone(Path.cwd()) and not os.path.exists(".firstbad")
    return _folder("--home", home or clone() or ("." if in_clone else ".firstbad"))


def cache_folder(cache: str | Path | None) -> Path:
    return _folder("--cache", cache or user_cache_path("firstbad"))


def own_folders(options: Mapping[str, Any]) -> tuple[Path, ...]:
    """List where firstbad writes, which is never part of what it tests."""
    home = home_folder(options.get("home"))
    out = [Path(os.path.realpath(typed_path(options["out"])))] if options.get("out") else []
    return home / "results", home / "envs", cache_folder(options.get("cache")), *out


def _folder(flag: str, path: str | Path) -> Path:
    folder = Path(os.path.realpath(typed_path(path)))
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if not existing.is_dir():
        raise BadInput(f"{flag}: {existing} is a file, not a folder.")
    return folder
