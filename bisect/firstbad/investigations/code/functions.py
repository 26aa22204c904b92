"""A source file function by function, and what differs from an older one. Pure.

Files are compared by syntax tree, so formatting, comments, docstrings and annotations do not count.
"""

import ast
import copy
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firstbad.model.basics.syntax import parsed

TOP_LEVEL = "<module>"

_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Statement:
    text: str
    """Indented. For one that opens a block, only that opening."""
    lines: range


@dataclass(frozen=True)
class ChangedFunction:
    name: str
    added: bool
    body: frozenset[int]
    """Its lines in the newer file."""
    changes: tuple[range, ...]
    """The lines of each statement there that is new, or that follows a removed one."""
    diff: str


def changed_functions(old: str, new: str) -> list[ChangedFunction]:
    before = _functions(old)
    changed = []
    for name, statements in _functions(new).items():
        texts = [statement.text for statement in statements]
        old_texts = [statement.text for statement in before.get(name, [])]
        if texts == old_texts or not statements:
            continue
        changes = []
        matcher = difflib.SequenceMatcher(None, old_texts, texts, autojunk=False)
        for kind, _, _, start, stop in matcher.get_opcodes():
            if kind != "equal":
                changes += statements[start:stop] or [statements[min(start, len(statements) - 1)]]
        body = frozenset(line for one in statements for line in one.lines)
        spans, diff = tuple(statement.lines for statement in changes), diff_of(old_texts, texts)
        changed.append(ChangedFunction(name, name not in before, body, spans, diff))
    return changed


def diff_of(old: Sequence[str], new: Sequence[str]) -> str:
    lines = [*difflib.unified_diff(old, new, lineterm="", n=2)][3:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def outline(node: ast.AST) -> list[Statement]:
    """List the statements of a module or a definition, in the form in which they are compared."""
    return [*_statements(node.body if isinstance(node, ast.Module) else [node], 0)]


def removed_functions(old: str, new: str) -> dict[str, str]:
    """Give the diff of each function that is gone."""
    before, after = _functions(old), _functions(new)
    gone = (name for name in before if name not in after)
    return {name: "\n".join(f"-{statement.text}" for statement in before[name]) for name in gone}


def _functions(source: str) -> dict[str, list[Statement]]:
    found: dict[str, list[Statement]] = {TOP_LEVEL: []}

    def visit(block: Sequence[ast.AST], prefix: str) -> None:
        for node in block:
            if isinstance(node, _Definition):
                opening, *body = _statements([node], 0)
                # Its `def` line runs on import; a new default takes effect when the body starts.
                opening = Statement(opening.text, body[0].lines if body else range(0))
                found.setdefault(prefix + node.name, []).extend([opening, *body])
            elif not is_docstring(node):
                found[TOP_LEVEL].append(_statement(node, prefix.count(".")))
                inner = f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix
                for _, children in _blocks(node):
                    visit(children, inner)

    visit(parsed(source).body, "")
    return found


def _statements(block: Sequence[ast.AST], depth: int) -> Iterator[Statement]:
    for node in block:
        if not is_docstring(node):
            yield _statement(node, depth)
            for field, children in _blocks(node):
                if word := {"orelse": "else:", "finalbody": "finally:"}.get(field):
                    yield Statement("    " * depth + word, range(0))
                yield from _statements(children, depth + (field != "handlers"))


def _blocks(node: ast.AST) -> list[tuple[str, list[ast.AST]]]:
    fields = ("body", "handlers", "cases", "orelse", "finalbody")
    return [(field, getattr(node, field)) for field in fields if getattr(node, field, None)]


def _statement(node: ast.AST, depth: int) -> Statement:
    blocks = _blocks(node)
    bare = type(node)(**dict(ast.iter_fields(node)) | {field: [] for field, _ in blocks})
    if isinstance(bare, _Definition):
        bare.returns, bare.args = None, copy.deepcopy(bare.args)
        for argument in ast.walk(bare.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
    elif isinstance(bare, ast.AnnAssign) and bare.value:
        bare = ast.Assign([bare.target], bare.value)
    text = ast.unparse(ast.fix_missing_locations(bare)).strip().replace("\n", " ")
    first = getattr(node, "lineno", 0)
    inner = getattr(blocks[0][1][0], "lineno", first) if blocks else 0
    last = max(first, inner - 1) if blocks else getattr(node, "end_lineno", first)
    return Statement("    " * depth + text, range(first, last + 1))


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
