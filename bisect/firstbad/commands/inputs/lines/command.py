"""A user's own command line, read into the fields of a repro."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.commands.inputs.lines.launchers import VISIBLE, LaunchLine, gpu_ids_in, launch_line_in
from firstbad.commands.inputs.lines.uv_run import UvRun
from firstbad.model.errors import BadInput
from firstbad.model.launching import shell
from firstbad.model.launching.launch import dropped_note, module_in
from firstbad.model.launching.shell_syntax import VARIABLE, Command
from firstbad.model.repro import SHELLS, Launcher
from firstbad.trials.supervisor.process.prefixes import (
    PREFIXES,
    own_program,
    text_behind,
    unwrapped,
)
from firstbad.trials.supervisor.runners.line import Run, run_in
from firstbad.trials.supervisor.runners.tasks import BadTask, task_text, with_env_files

# With pipefail, `| tee log` hides no failure.
SHELL_LINE = ("bash", "-o", "pipefail", "-c")

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_HOME = re.compile(r"(?<!\\)\$(HOME\b|\{HOME\})")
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
    launch: LaunchLine | None = None
    """The launcher's own line, if firstbad writes it anew."""
    uv_runs: tuple[UvRun, ...] = ()
    script: str = ""
    """The Python file that it runs, where a shell line has come to hide that."""
    named: tuple[str, ...] = ()
    """The words of it and of its scripts, any of which may name a file."""


def parse_command(text: str | Sequence[str], folder: Path) -> CommandLine:
    try:
        return _parsed(text, folder, {}) if isinstance(text, str) else _simple([*text], folder)
    except RecursionError:
        raise BadInput("--command runs itself without end, or is nested too deeply.") from None


def _parsed(text: str, folder: Path, env: dict[str, str]) -> CommandLine:
    text = text.replace("\\\r\n", " ").replace("\\\n", " ").replace("\r\n", "\n").strip()
    text = _with_home(text)
    try:
        words = shlex.split(text, comments=False)
    except ValueError as error:
        if "#" not in text:  # a comment may have an apostrophe
            raise BadInput(f"--command cannot be split into arguments: {error}.") from None
        return _for_a_shell(text, folder, env)
    expands = re.search(r"(?<!\\)[$`]", _expandable(text))
    if expands or re.search(r"[;&|<>*\n]|\s#|^\(", _QUOTED.sub("", text)):
        return _for_a_shell(text, folder, env)
    return _simple([*map("=".join, env.items()), *words], folder)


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
    env, bare = unwrapped(typed)
    line = CommandLine(bare, env=tuple(env.items()))
    if not line.words:
        raise BadInput("--command is empty.")
    if (run := run_in(line.words)) and run.rest:
        return _behind(run, line, folder)
    if os.path.basename(line.words[0]) in PREFIXES:
        return _for_a_shell(shlex.join(typed) + ' "$@"', folder, {})
    words = [_within(word, folder) for word in line.words]
    notes = []
    program = own_program(words[0])
    if program.endswith(".py"):
        words.insert(0, program := "python")
    elif words[0] not in (program, "python3") and program not in SHELLS:
        notes.append(f"`{line.words[0]}` is replaced by the probe's own {program}.")
    words[0] = program
    line = replace(line, words=tuple(words), notes=tuple(notes))
    launch = launch_line_in(words)
    if launch and launch.ours:
        return _launched(line, launch, folder)
    return _scanned(line, folder)


def _behind(run: Run, outer: CommandLine, folder: Path) -> CommandLine:
    """Read what `uv run` or one of its kin would run, in the folder and with the variables."""
    directory = _within(run.directory, folder)
    try:
        task, open_task = (task_text(run, folder / directory, more) for more in ("", ' "$@"'))
    except BadTask as error:
        raise BadInput(f"--command: {error}.") from None
    if not os.path.isdir(folder / directory):
        raise BadInput(f"--command: {run.name} is to run in {directory}, which is no folder.")
    for name in (name for name in run.env_files if not os.path.exists(folder / directory / name)):
        raise BadInput(f"--command: --env-file names {name}, which is not there.")
    env = dict(outer.env)
    if run.env_files or directory not in ("", "."):
        words = [_within(word, folder / directory) for word in run.command]
        words[0] = own_program(words[0])
        text = with_env_files(open_task or f'{shlex.join(words)} "$@"', run.env_files)
        text = f"cd {shlex.quote(directory)} && {text}" if directory else text
        script = next((os.path.join(directory, w) for w in words[:3] if w.endswith(".py")), "")
        line = replace(_for_a_shell(text, folder, env), script=script)
    elif task:
        line = _parsed(task, folder, env)
        if line.words[:-2] == SHELL_LINE:
            line = _for_a_shell(_with_home(open_task), folder, env)
    else:
        line = _simple([*map("=".join, outer.env), *run.command], folder)
    typed = shlex.join([*run.typed, run.rest[0]])
    note = f"`{typed}` runs as `{task}`, in the probe's own environment."
    own = [UvRun(run, folder)] if run.name == "uv" else []
    return replace(
        line,
        needs=(*(name for one in own for name in one.packages), *line.needs),
        notes=(note if task else run.note, *line.notes),
        uv_runs=(*own, *line.uv_runs),
    )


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
    line = replace(line, launch=launch, named=launch.script)
    return replace(
        line, ranks=ranks, needs=needs, notes=tuple(notes), gpu_ids=launch.gpu_ids(folder)
    )


def _for_a_shell(text: str, folder: Path, env: dict[str, str]) -> CommandLine:
    named = (found[1] or found[2] for found in VARIABLE.finditer(_expandable(text)))
    assigned = re.findall(r"(\w+)=|\b(?:for|read) (\w+)", text)
    own = {name for pair in assigned for name in pair}
    variables = (name for name in named if name not in own and not _OF_THE_SHELL.fullmatch(name))
    # The last word is the shell's $0.
    line = CommandLine((*SHELL_LINE, text, "bash"), variables=tuple(dict.fromkeys(variables)))
    return _scanned(replace(line, env=tuple(env.items())), folder)


def _scanned(line: CommandLine, folder: Path) -> CommandLine:
    """Find the launchers and test runners of a line that runs as it was typed."""
    needs, notes, counts, variables = [*line.needs], [*line.notes], [1], dict(line.env)
    known = variables | {name: os.environ[name] for name in line.variables if name in os.environ}
    gpu_ids: list[str] = []
    uv_runs: list[UvRun] = []
    found = shell.scripts(line.words, folder, known, text_behind)
    for command in found:
        (env, words), here = unwrapped(command.words), folder / command.folder
        variables |= env
        gpu_ids += gpu_ids_in(env.get(VISIBLE, ""))
        needs += _test_packages(words)
        if (run := run_in(words)) and run.name == "uv":
            uv_runs.append(UvRun(run, here, is_sure=False))
            needs += uv_runs[-1].packages
        if launch := launch_line_in(words):
            needs.append(launch.package)
            count = None
            with contextlib.suppress(BadInput):  # the script may write its config first
                count = launch.ranks(here, variables)
                gpu_ids += launch.gpu_ids(here)
            counts.append(count or 1)
            if not count:
                notes.append(
                    f"The line does not tell how many ranks {launch.name} starts; see --ranks."
                )
    line = replace(line, gpu_ids=tuple(dict.fromkeys(gpu_ids)), uv_runs=tuple(uv_runs))
    line = replace(line, named=tuple(word for one in found for word in _file_names(one)))
    return replace(line, ranks=max(counts), needs=tuple(dict.fromkeys(needs)), notes=tuple(notes))


def _file_names(command: Command) -> Iterator[str]:
    for word in (*command.words, *command.reads):
        yield word
        if command.folder != "." and not word.startswith("-"):
            yield os.path.join(command.folder, word)


def _test_packages(words: Sequence[str]) -> list[str]:
    if "pytest" not in (*map(os.path.basename, words[:1]), module_in(words)[1]):
        return []
    in_parallel = any(re.match(r"-n(\d+|auto|logical)?$|--numprocesses", word) for word in words)
    return ["pytest", "pytest-xdist"] if in_parallel else ["pytest"]
