"""What a user should hear of a launch, whatever its outcome."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from firstbad.model.basics.syntax import parsed
from firstbad.model.basics.text import counted
from firstbad.model.launching.launch import dropped_note
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.readers.failures import ran_no_test
from firstbad.trials.supervisor.readers.processes import Process

_RUNS_TESTS = {"main", "run", "globals", "locals", "vars", "getmembers", "run_tests", "Fire"}
_LARGEST = 1 << 20


def on_launch(job: Job, processes: Sequence[Process]) -> Iterator[str]:
    """Say what was changed in a line as it ran, and if it started more ranks than were planned."""
    for process in processes:
        yield from (dropped_note(record["flags"]) for record in process.all("dropped"))
        yield from (record["text"] for record in process.all("remark"))
    imported = any(process.all("import") for process in processes)
    passed = all(process.code == 0 for process in processes)
    if job.repro.command and job.interpreter.modules and passed and not imported:
        package = job.trial.candidate.package
        yield f"{job.repro.name} passed, but was never seen to import {package}."
    most = max((p.last("start").get("world", 1) for p in processes), default=1)
    gpus = len(job.gpus.visible) or job.trial.virtual_gpus
    if most > max(job.repro.ranks, gpus) and gpus:
        yield f"It started {most} ranks on {counted(gpus, 'GPU')}. Pass --ranks {most}."


def idle_tests(processes: Sequence[Process], work: Path) -> list[str]:
    """Say where a process passed only because none of its tests ran."""
    said = []
    for process in (one for one in processes if one.code == 0 and not one.all("tests")):
        script = next((w for w in process.last("start").get("words", ()) if w[:1] != "-"), "")
        if process.top and script.endswith(".py") and _only_defines_tests(work / script):
            name = Path(script).name
            said.append(f'{name} defines tests, but none ran. Use --command "pytest {name}".')
    runners = [process for process in processes if process.all("tests")]
    if runners and all(ran_no_test(process) and not process.top for process in runners):
        said.append("A test runner was started, but no test ran.")
    return said


def _only_defines_tests(path: Path) -> bool:
    try:
        source = path.read_bytes() if path.stat().st_size < _LARGEST else b""
    except OSError:
        return False
    tree = parsed(source if b"def test" in source else "")
    tests = {getattr(node, "name", "") for node in tree.body if _is_test(node)}
    used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in _outside(tree)}
    return bool(tests) and used.isdisjoint(tests | _RUNS_TESTS)


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        is_suite = "Test" in " ".join([node.name, *map(ast.unparse, node.bases)])
        return is_suite and any(map(_is_test, node.body))
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")


def _outside(tree: ast.Module) -> Iterator[ast.AST]:
    """Walk all of a module but its tests."""
    return (node for top in tree.body if not _is_test(top) for node in ast.walk(top))
