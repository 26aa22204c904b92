"""A user's own command line, read into the fields of a repro."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.commands.inputs.launchers import VISIBLE, LaunchLine, gpu_ids_in, launch_line_in
from firstbad.model import shell
from firstbad.model.errors import BadInput
from firstbad.model.launch import LAUNCHERS, dropped_note, module_in
from firstbad.model.repro import SHELLS, Launcher
from firstbad.trials.supervisor.runners import runner_note, split_runner

# With pipefail, `| tee log` hides no failure.
SHELL_LINE = ("bash", "-o", "pipefail", "-c")

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_HOME = re.compile(r"(?<!\\)\$(HOME\b|\{HOME\})")
_IDLE_PREFIXES = ("env", "time", "nohup", "exec", "command")
"""Without flags, these make no difference to a probe."""
_PREFIXES = (*_IDLE_PREFIXES, "timeout", "stdbuf", "nice", "taskset", "numactl", "xvfb-run")
_OF_THE_SHELL = re.compile(r"\d+|PWD|OLDPWD|PATH|RANDOM|SECONDS|TMPDIR|USER|PIPESTATUS|BASH\w*|UID")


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
    """The packages that its programs come from."""
    variables: tuple[str, ...] = ()
    """Those of the caller that it refers to."""
    notes: tuple[str, ...] = ()
    """What was dropped or changed."""
    gpu_ids: tuple[str, ...] = ()
    """The GPUs that its launchers and its shell scripts choose."""


def parse_command(text: str | Sequence[str], folder: Path) -> CommandLine:
    if not isinstance(text, str):
        return _simple(list(text), folder)
    text = text.replace("\\\r\n", " ").replace("\\\n", " ").replace("\r\n", "\n").strip()
    text = _with_home(text)
    try:
        words = shlex.split(text, comments=False)
    except ValueError as error:
        if "#" not in text:  # a comment may have an apostrophe
            raise BadInput(f"--command cannot be split into arguments: {error}.") from None
        return _for_a_shell(text, folder)
    expands = re.search(r"(?<!\\)[$`]", _expandable(text))
    if expands or re.search(r"[;&|<>*\n]|\s#", _QUOTED.sub("", text)):
        return _for_a_shell(text, folder)
    return _simple(words, folder)


def _expandable(text: str) -> str:
    """Leave out the parts of a line in which a shell expands nothing."""
    return _QUOTED.sub(lambda found: found[0] if found[0][0] == '"' else "", text)


def _with_home(text: str) -> str:
    """Put in the user's home folder, which is not the probe's."""
    home = os.path.expanduser("~")

    def expanded(found: re.Match[str]) -> str:
        if found[0][0] == '"':
            return _HOME.sub(lambda _: re.sub(r'(["$`\\])', r"\\\1", home), found[0])
        return found[0] if found[0][0] in "'\\" else shlex.quote(home)

    return re.sub(rf"{_QUOTED.pattern}|{_HOME.pattern}|(?<![^\s=])~(?=/)", expanded, text)


def _simple(typed: list[str], folder: Path) -> CommandLine:
    line = _unwrapped(typed)
    if not line.words:
        raise BadInput("--command is empty.")
    if os.path.basename(line.words[0]) in _PREFIXES:
        return _for_a_shell(shlex.join(typed) + ' "$@"', folder)
    words = [_within(word, folder) for word in line.words]
    notes = [*line.notes]
    program = re.sub(r"^python[\d.]*$", "python", os.path.basename(words[0]))
    if program.endswith(".py"):
        words = ["python", *words]
    elif program in ("python", "pytest", *SHELLS, *LAUNCHERS):
        if words[0] not in (program, "python3") and program not in SHELLS:
            notes.append(f"`{line.words[0]}` is replaced by the probe's own {program}.")
        words[0] = program
    line = replace(line, words=tuple(words), notes=tuple(notes))
    launch = launch_line_in(words)
    if launch and launch.ours:
        return _launched(line, launch, folder)
    return _scanned(line, folder)


def _unwrapped(words: Sequence[str]) -> CommandLine:
    """Take off the variables and the programs that only lead up to a command."""
    rest, env, needs, notes = list(words), [], [], []
    while rest:
        runner, after = split_runner(rest)
        if setting := shell.ASSIGNMENT.fullmatch(rest[0]):
            env.append((setting[1], setting[2]))
            del rest[0]
        elif os.path.basename(rest[0]) in _IDLE_PREFIXES and rest[1:] and rest[1][:1] != "-":
            del rest[0]
        elif runner:
            flags = [part for word in runner for part in re.split(r"(?<=^--with)=", word)]
            listed = (flags[n + 1] for n, flag in enumerate(flags[:-1]) if flag in ("--with", "-w"))
            needs += [one for some in listed for one in re.split(r",(?=\s*\w)(?![^[]*\])", some)]
            notes.append(runner_note(runner))
            rest = after
        else:
            break
    return CommandLine(tuple(rest), env=tuple(env), needs=tuple(needs), notes=tuple(notes))


def _within(word: str, folder: Path) -> str:
    """Rewrite a path as it will read from the probe's copy of the folder."""
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    if not value.startswith(("/", "../", "~/")) or "\0" in value:
        return word
    path = Path(os.path.normpath(folder / os.path.expanduser(value)))
    inside = path.is_relative_to(folder)
    return f"{flag}{equals}{path.relative_to(folder) if inside else path}"


def _launched(line: CommandLine, launch: LaunchLine, folder: Path) -> CommandLine:
    """Take a launcher's line apart, for firstbad to add the count and the place."""
    assert launch.ours
    if not launch.script:
        raise BadInput(f"--command: cannot tell which word is the script that {launch.name} runs.")
    kept, dropped = launch.kept_and_dropped(folder)
    notes = [*line.notes, dropped_note(dropped)] if dropped else [*line.notes]
    if lost := [flag for flag in module_in(line.words)[0] if flag != "-u"]:
        notes.append(f"`{shlex.join(lost)}` is left out: it was for the launcher's own Python.")
    ranks, needs = launch.ranks(folder, dict(line.env)), (*line.needs, launch.package)
    line = replace(line, words=launch.script, launcher=launch.ours, launcher_args=tuple(kept))
    return replace(
        line, ranks=ranks, needs=needs, notes=tuple(notes), gpu_ids=launch.gpu_ids(folder)
    )


def _for_a_shell(text: str, folder: Path) -> CommandLine:
    named = (found[1] or found[2] for found in shell.VARIABLE.finditer(_expandable(text)))
    assigned = re.findall(r"(\w+)=|\b(?:for|read) (\w+)", text)
    own = {name for pair in assigned for name in pair}
    variables = (name for name in named if name not in own and not _OF_THE_SHELL.fullmatch(name))
    # The last word is the shell's $0.
    line = CommandLine((*SHELL_LINE, text, "bash"), variables=tuple(dict.fromkeys(variables)))
    return _scanned(line, folder)


def _scanned(line: CommandLine, folder: Path) -> CommandLine:
    """Find the launchers and test runners of a line that runs as it was typed."""
    needs, notes, counts, variables = [*line.needs], [*line.notes], [1], dict(line.env)
    known = variables | {name: os.environ[name] for name in line.variables if name in os.environ}
    gpu_ids: list[str] = []
    for command in _commands(line.words, folder, known):
        variables |= command.env
        gpu_ids += gpu_ids_in(dict(command.env).get(VISIBLE, ""))
        needs += [*command.needs, *_test_packages(command.words)]
        if launch := launch_line_in(command.words):
            needs.append(launch.package)
            count = None
            with contextlib.suppress(BadInput):  # the script may write its config first
                count = launch.ranks(folder, variables)
                gpu_ids += launch.gpu_ids(folder)
            counts.append(count or 1)
            if not count:
                notes.append(
                    f"The line does not tell how many ranks {launch.name} starts; see --ranks."
                )
    line = replace(line, gpu_ids=tuple(dict.fromkeys(gpu_ids)))
    return replace(line, ranks=max(counts), needs=tuple(dict.fromkeys(needs)), notes=tuple(notes))


def _commands(line: Sequence[str], folder: Path, known: dict[str, str]) -> Iterator[CommandLine]:
    for command in shell.scripts(line, folder, known):
        yield (bare := _unwrapped(command.words))
        if bare.words and os.path.basename(bare.words[0]) in _PREFIXES:
            yield from (_unwrapped(bare.words[at:]) for at in range(1, min(len(bare.words), 8)))


def _test_packages(words: Sequence[str]) -> list[str]:
    if "pytest" not in (*map(os.path.basename, words[:1]), module_in(words)[1]):
        return []
    in_parallel = any(re.match(r"-n(\d+|auto|logical)?$|--numprocesses", word) for word in words)
    return ["pytest", "pytest-xdist"] if in_parallel else ["pytest"]
