"""Tell from its frames how much of a repro's own code a process got through."""

import ast
import os
from collections.abc import Iterator, Sequence

from firstbad.model.basics.syntax import parsed
from firstbad.model.evidence import Frame
from firstbad.model.repro import Repro

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (
    ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp,
)  # fmt: skip


def stops_earlier(frames: Sequence[Frame], others: Sequence[Frame]) -> bool:
    """Whether two stacks part in one function of the repro's, and the first at an earlier line."""
    ours, theirs = ([frame for frame in side if frame.in_repro] for side in (frames, others))
    for one, other in zip(ours, theirs, strict=False):
        if (one.file, one.function) != (other.file, other.function):
            return False
        if one.line != other.line:
            return one.line < other.line
    return False


def cut_short_at(frames: Sequence[Frame], repro: Repro) -> Frame | None:
    """Find the innermost frame of the repro's that may have had more to run."""
    own = (frame for frame in reversed(frames) if frame.in_repro)
    return next((frame for frame in own if _has_more(frame, _tree(frame.file, repro))), None)


def _tree(name: str, repro: Repro) -> ast.Module:
    files = {os.path.normpath(f.name): f.content for f in repro.files if not f.source}
    name = os.path.normpath(name)
    source = repro.script if name == os.path.normpath(repro.filename) else files.get(name)
    return parsed(source or "")


def _has_more(frame: Frame, tree: ast.Module) -> bool:
    """Whether it is in a loop, or a statement follows in its function. If unread, it may."""
    if not tree.body:
        return True

    def holds(node: ast.stmt | ast.expr) -> bool:
        return node.lineno <= frame.line <= (node.end_lineno or node.lineno)

    name = frame.function.rpartition(".")[2]
    around = [n for n in ast.walk(tree) if isinstance(n, _SCOPES) and holds(n)]
    scope = next((n for n in reversed(around) if getattr(n, "name", "<lambda>") == name), tree)
    nodes = list(_within(scope))
    lines = [node.lineno for node in nodes if isinstance(node, ast.stmt) and _does_work(node)]
    in_a_loop = any(isinstance(node, _LOOPS) and holds(node) for node in nodes)
    return in_a_loop or lines.count(frame.line) > 1 or any(line > frame.line for line in lines)


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    """Walk what runs in a function or a module itself."""
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, _SCOPES):
            yield node
            yield from _within(node)


def _does_work(node: ast.stmt) -> bool:
    """Whether it is more than a `pass`, a `print("done")` or the `if` around other statements."""
    match node:
        case ast.Pass() | ast.Return(value=None | ast.Constant()):
            return False
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=[ast.Constant()])):
            return False
        case ast.If(test=test):
            return any(isinstance(part, ast.Call) for part in ast.walk(test))
    return True
