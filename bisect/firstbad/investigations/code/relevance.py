"""Weigh commits by whether they change code that the repro runs. That only orders a search."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from firstbad.environments.source.git import Repository
from firstbad.model.basics.syntax import parsed

RUNS, MAY_MATTER, UNLIKELY = 20.0, 4.0, 0.25
"""The odds for a change to a function that runs; to a top level, data or compiled code; to else."""

_TOP_LEVEL = ""
_COMPILED = re.compile(r"\.(c|cc|cpp|cu|h|hpp|pyx|pxd|rs)$|^(setup\.py|pyproject\.toml)$")


def odds_of(
    repository: Repository,
    hashes: Sequence[str],
    executed: Mapping[str, Sequence[int]],
    traced: str,
) -> list[float]:
    """Weigh each commit but the first. `executed` has the lines that ran at the commit `traced`."""
    tree = repository.git("ls-tree", "-r", "-z", "--name-only", traced).split("\0")
    ran, homes = {}, set()
    for file, lines in executed.items():
        for path in (path for path in tree if f"/{path}".endswith(f"/{file}")):
            ran[path] = {*_functions_at(repository.git("show", f"{traced}:{path}"), lines)}
            homes.add(path.removesuffix(file) + file.partition("/")[0] + "/")

    def odds(before: str, after: str, path: str) -> float:
        if path not in ran:
            is_data = path.startswith(tuple(homes)) and not path.endswith(".py")
            return MAY_MATTER if is_data or _COMPILED.search(path) else UNLIKELY
        diff = repository.git("diff", "--no-ext-diff", "-U0", before, after, "--", path)
        if "\n+++ /dev/null" in diff:
            return MAY_MATTER
        hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", diff, re.MULTILINE)
        # Where lines were only removed, git names the one before.
        lines = [int(at) + n for at, count in hunks for n in range(int(count or 1) or 2)]
        names = {*_functions_at(repository.git("show", f"{after}:{path}"), lines, signatures=True)}
        if names & ran[path] - {_TOP_LEVEL}:
            return RUNS
        return MAY_MATTER if _TOP_LEVEL in names else UNLIKELY

    def changed(before: str, after: str) -> list[str]:
        names = repository.git("diff", "-z", "--name-only", "--no-renames", before, after)
        return names.split("\0")

    return [max(odds(*pair, path) for path in changed(*pair)) for pair in pairwise(hashes)]


def _functions_at(source: str, lines: Iterable[int], signatures: bool = False) -> Iterator[str]:
    """Name the function of each line that is no docstring. A `def` line itself runs on import."""
    owners: dict[int, str | None] = {}

    def visit(node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                first = child.lineno if signatures else child.body[0].lineno
                owners.update(
                    dict.fromkeys(range(first, (child.end_lineno or 0) + 1), prefix + child.name)
                )
                if ast.get_docstring(child):
                    owners.update(dict.fromkeys(_lines(child.body[0]), None))
            elif isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant):
                owners.update(dict.fromkeys(_lines(child), None))
            elif isinstance(child, ast.stmt | ast.ExceptHandler):
                visit(
                    child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix
                )

    visit(parsed(source), "")
    yield from (name for line in lines if (name := owners.get(line, _TOP_LEVEL)) is not None)


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
