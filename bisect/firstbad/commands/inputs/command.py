"""A user's own command line, read into the fields of a repro."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from firstbad.commands.inputs.text import read_text
from firstbad.model.errors import BadInput
from firstbad.model.repro import SHELLS, Launcher
from firstbad.model.text import one_line

SHELL_LINE = ("bash", "-o", "pipefail", "-c")
_COUNT_FLAGS = ("nproc_per_node", "num_processes")
# Where and how many is firstbad's to say: one machine, on loopback, on a free port.
_PLACE_FLAGS = re.compile(
    r"rdzv_\w+|master_(addr|port)|main_process_(ip|port)|nnodes|num_machines|(node|machine)_rank"
    r"|gpu_ids|nproc_per_node|num_processes"
)


@dataclass(frozen=True)
class CommandLine:
    words: tuple[str, ...]
    """The script and its arguments; without a launcher, the program comes first."""
    launcher: Launcher = Launcher.DIRECT
    launcher_args: tuple[str, ...] = ()
    ranks: int | None = 1
    """None where a launcher is to decide."""
    env: tuple[tuple[str, str], ...] = ()
    needs: tuple[str, ...] = ()
    """The packages that its program comes from."""


def parse_command(text: str | Sequence[str], folder: Path) -> CommandLine:
    if isinstance(text, str):
        text = text.replace("\\\r\n", " ").replace("\\\n", " ")
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise BadInput(f"--command cannot be split into arguments: {error}.") from None
        unquoted = re.sub(r"""'[^']*'|"(\\.|[^"\\])*"|\\.""", "", text)
        if re.search(r"[;&|<>`$]", unquoted):
            # With pipefail, `| tee log` hides no failure. The last word is the shell's $0.
            return CommandLine((*SHELL_LINE, text, "bash"))
    else:
        words = list(text)
    env = []
    while words and (setting := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.DOTALL)):
        env.append((setting[1], setting[2]))
        del words[0]
    if not words:
        raise BadInput("--command is empty.")
    words = [_within(word, folder) for word in words]
    program = re.sub(r"^python[\d.]*$", "python", os.path.basename(words[0]))
    if program == "python" and words[1:3] == ["-m", "torch.distributed.run"]:
        program, words = "torchrun", words[2:]
    if program == "torchrun":
        return _launched(Launcher.TORCHRUN, words[1:], env, "torch", folder)
    if program == "accelerate" and words[1:2] == ["launch"]:
        return _launched(Launcher.ACCELERATE, words[2:], env, "accelerate", folder)
    if program.endswith(".py"):
        words = ["python", *words]
    elif program in ("python", "pytest", *SHELLS):
        words[0] = program
    needs = ("pytest",) if "pytest" in words[:3] else ()
    return CommandLine(tuple(words), env=tuple(env), needs=needs)


def _within(word: str, folder: Path) -> str:
    """Rewrite a path as it will read from the probe's copy of the folder."""
    flag, equals, value = word.rpartition("=") if word.startswith("-") else ("", "", word)
    if not value.startswith(("/", "../", "~/")) or "\0" in value:
        return word
    path = Path(os.path.normpath(folder / os.path.expanduser(value)))
    inside = path.is_relative_to(folder)
    return f"{flag}{equals}{path.relative_to(folder) if inside else path}"


def _launched(
    launcher: Launcher, words: list[str], env: list[tuple[str, str]], needs: str, folder: Path
) -> CommandLine:
    start = next((n for n in range(len(words)) if _starts_script(words, n)), None)
    if start is None:
        raise BadInput(f"--command: cannot tell which word is the script that {launcher} runs.")
    kept, values = [], {}
    flags = iter(words[:start])
    for word in flags:
        flag, equals, value = word.partition("=")
        name = flag.lstrip("-").replace("-", "_") if flag.startswith("--") else ""
        if _PLACE_FLAGS.fullmatch(name) or name == "config_file":
            values[name] = value if equals else next(flags, "")
            if name == "config_file":
                kept += [flag, values[name]]
        else:
            kept.append(word)
    count = next((values[name] for name in _COUNT_FLAGS if name in values), None)
    if count is None and "config_file" in values:
        count = str(_config(folder / values["config_file"]).get("num_processes"))
    if count is None and launcher is Launcher.TORCHRUN:
        count = "1"
    ranks = int(count) if count and count.isdecimal() else None
    return CommandLine(tuple(words[start:]), launcher, tuple(kept), ranks, tuple(env), (needs,))


def _config(path: Path) -> dict[str, object]:
    """Read accelerate's config file as accelerate does."""
    import yaml

    text = read_text(path, 1 << 20)
    try:
        return dict(json.loads(text) if path.suffix == ".json" else yaml.safe_load(text) or {})
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"--command: {path} is not a valid config: {one_line(str(error))}") from None


def _starts_script(words: list[str], position: int) -> bool:
    after_module_flag = position > 0 and words[position - 1] in ("-m", "--module")
    word = words[position]
    return not word.startswith("-") and (word.endswith(".py") or after_module_flag)
