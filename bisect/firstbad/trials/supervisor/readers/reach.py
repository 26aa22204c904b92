"""How far a run got: whether it imported the package, and what its shell line never started."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from pathlib import Path

from firstbad.model.launching import shell
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.processes import Process

Words = tuple[str, ...]

_ONLY_NAME_FILES = {
    "echo", "printf", "cat", "cp", "mv", "rm", "ls", "test", "[", "[[", "which", "command", "type",
    "chmod", "grep", "sed", "find", "git", "for", "cd", "mkdir", "sh", "bash", "source", "export",
}  # fmt: skip
_LOOP = re.compile(r"\b(?:for|while|until)\b[^\n]{0,500}?[;\n]\s*do\b(.*?)\bdone\b", re.DOTALL)
_LARGEST = 1 << 18


def imported(job: Job, processes: Sequence[Process]) -> tuple[str, ...] | None:
    """List the package's modules that were imported. None if it may be used without that."""
    found = {record["module"] for process in processes for record in process.all("import")}
    if found:
        return tuple(sorted(found))
    site, program = job.interpreter.site, _programs(job) / job.trial.candidate.package
    inits = [site / name.replace(".", "/") / "__init__.py" for name in job.interpreter.modules]
    only_holds_files = all(init.is_file() and not init.stat().st_size for init in inits)
    is_a_native_tool = program.is_file() and not _text(program, 2).startswith("#!")
    return None if only_holds_files or is_a_native_tool else ()


def unreached(job: Job, processes: Sequence[Process], work: Path) -> list[str]:
    """Name the Python programs of a shell line, and of its scripts, that were not seen to start."""
    variables, programs = dict(job.repro.env), _programs(job)
    _, *commands = shell.scripts(job.repro.command, work, variables)
    wanted = [one for one in commands if _is_python(one.words, programs, work)]
    children = {child for process in processes for child in process.children}
    started = [one for one in processes if one.records and one not in children]
    left = list(wanted)
    for process in started:
        alike = shell.likeliest(wanted, process.last("start").get("words", ()))
        unread = (one for one in left if "$" in " ".join(one.words))
        if ran := next((one for one in alike or unread if one in left), None):
            left.remove(ran)
    names = [_named(one.words) for one in left]
    if started and started[-1].code != 0:
        texts = _texts([job.repro.command, *(one.words for one in commands)], work)
        bodies = (found[1] for text in texts for found in _LOOP.finditer(text))
        lines = (line.split() for body in bodies for line in re.split(r"[;&|\n]", body))
        if any(_is_python(tuple(words), programs, work) for words in lines):
            names.append("the rest of a loop")
    return names


def _programs(job: Job) -> Path:
    return job.interpreter.python.parent


def _is_python(words: Words, programs: Path, work: Path) -> bool:
    """Whether a command starts Python, perhaps behind a wrapper such as `timeout`."""
    words = tuple(dropwhile(shell.ASSIGNMENT.fullmatch, words))
    if not words or os.path.basename(words[0]) in _ONLY_NAME_FILES:
        return False
    if re.match(r"#!.*python", _text(work / words[0], 200)):
        return True
    return any(
        re.fullmatch(r"python[\d.]*|pytest|.*\.py", name) or _text(programs / name, 2) == "#!"
        for name in map(os.path.basename, words)
    )


def _named(words: Words) -> str:
    """Keep a command's program and its script or module. Its other words may be secrets."""
    program, *rest = dropwhile(shell.ASSIGNMENT.fullmatch, words)
    module = rest[:2] if rest[:1] == ["-m"] else []
    files = (word for word in rest if re.fullmatch(r"[\w./-]+\.py|tests?([_./][\w./]*)?", word))
    return " ".join(dict.fromkeys([os.path.basename(program), *module, next(files, "")])).strip()


def _texts(lines: Sequence[Words], work: Path) -> Iterator[str]:
    for word in dict.fromkeys(word for line in lines for word in line):
        yield _text(work / word) if word.endswith(".sh") else word


def _text(path: Path, most: int = _LARGEST) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with path.open(errors="replace") as file:
        return file.read(most)
