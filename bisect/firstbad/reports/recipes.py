"""The shell commands that reproduce a stored answer."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from firstbad.execution.launchers import launcher_arguments
from firstbad.repro import keys
from firstbad.repro.header import parse_header
from firstbad.repro.model import DEFAULT_TIMEOUT, SHELLS, Launcher

Data = Mapping[str, Any]

_DEFAULTS = {"ranks": 1, "launcher": Launcher.DIRECT, "timeout": DEFAULT_TIMEOUT}


def with_uv(answer: Data, name: str) -> str:
    """For the side `good` or `bad`, in a folder of that name: the very versions that were run."""
    script, side = answer["script"], answer["sides"][name]
    python = ".".join(side["python"].split(".")[:2])
    backend = answer["machine"]["torch_backend"]
    pins = [f"{package}=={version}" for package, version in side["pins"].items()]
    if repo := answer["repo"]:
        url = repo if "://" in repo else f"file://{repo}"
        source = f"{side['package']}@git+{url.removeprefix('git+')}@{side['version']}"
        pins = [source if pin.startswith(f"{side['package']}==") else pin for pin in pins]
    flags = ["--no-deps", *([f"--torch-backend={backend}"] if backend else [])]
    install = " ".join(
        ["uv pip install --python", f"{name}/.venv", *flags, *map(shlex.quote, pins)]
    )
    tops = [script["filename"], *(file["name"].split("/")[0] for file in script["files"])]
    launches = " && ".join(
        _launches(script, side, hangs=answer["sides"]["bad"]["error"] == "Timeout")
    )
    return "\n".join(
        [
            f"uv venv --no-project --python {python} {name}/.venv",
            " \\\n  ".join(
                textwrap.wrap(install, 96, break_on_hyphens=False, break_long_words=False)
            ),
            f"cp -R {shlex.join(f'./{top}' for top in dict.fromkeys(tops))} {name}/",
            f"(cd {name} && {launches})",
        ]
    )


def with_firstbad(answer: Data) -> str:
    """With a flag for each key that is not as the header has it."""
    script = answer["script"]
    table = parse_header(script["script"], "").table
    header = table.get("tool", {}).get("firstbad", {})
    flags = []
    for key, read in keys.TOOL_KEYS.items():
        used = script[key.replace("-", "_")]
        if key == "files":
            used = [] if key in header else [file["name"] for file in used]
        written = read(header[key]) if key in header else _DEFAULTS.get(key)
        if used and _frozen(used) != written and key not in ("title", "source"):
            flags += [word for value in _flag_values(key, used) for word in (f"--{key}", value)]
    fix = ["--fix"] * bool(answer["fix_status"])
    repo = ["--repo", answer["repo"]] if answer["repo"] else []
    declared = keys.requirements(table.get("dependencies", []))
    added = [w for one in script["dependencies"] if one not in declared for w in ("--with", one)]
    what = [script["filename"]]
    if script["command"]:
        launcher = {"accelerate": ["accelerate", "launch"], "torchrun": ["torchrun"]}
        line = [*launcher.get(script["launcher"], []), *script["launcher_args"], *script["command"]]
        what = ["--command", shlex.join(line)]
    return shlex.join(["firstbad", "bisect", *what, *added, *repo, *fix, *flags])


def _launches(script: Data, side: Data, hangs: bool) -> Iterator[str]:
    launcher, ranks = Launcher(script["launcher"]), script["ranks"]
    if launcher is Launcher.DIRECT and ranks > 1 and "torch" in side["pins"]:
        launcher = Launcher.TORCHRUN
    program, *words = script["command"] or ["python", script["filename"]]
    start = [program if program in SHELLS or "/" in program else f".venv/bin/{program}", *words]
    if launcher is not Launcher.DIRECT:
        theirs = tuple(script["launcher_args"])
        start = [f".venv/bin/{launcher}", *launcher_arguments(launcher, theirs, ranks, None)]
        start += words if program == "python" else [program, *words]
    variables = {"WANDB_MODE": "offline"} if "wandb" in side["pins"] else {}
    settings = [f"{name}={value}" for name, value in (variables | dict(script["env"])).items()]
    prefix = ["env", *settings] if settings else []
    prefix += ["timeout", f"{script['timeout']:g}"] if hangs else []
    for step in script["steps"] or [[]]:
        command = shlex.join([*prefix, *start, *script["args"], *step])
        if launcher is Launcher.DIRECT and ranks > 1:
            place = f"WORLD_SIZE={ranks} MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
            each = f"env RANK=%rank% LOCAL_RANK=%rank% {place}"
            command = f"seq 0 {ranks - 1} | xargs -P {ranks} -I %rank% {each} {command}"
        yield command


def _flag_values(key: str, used: Any) -> list[str]:
    if key in ("args", "control", "launcher-args"):
        return [shlex.join(used)]
    if key == "steps":
        return [shlex.join(step) for step in used]
    if key == "env":
        return ["=".join(pair) for pair in used]
    return list(used) if isinstance(used, list) else [str(used)]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
