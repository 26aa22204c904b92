"""Pair the definitions of a file's two versions, and list those that differ. Pure.

A definition is a function, a method, a class's opening, one name of an import, or any other
statement of a module or a class body.
"""

import ast
import copy
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from firstbad.investigations.code.functions import TOP_LEVEL, diff_of, is_docstring, outline
from firstbad.model.basics.syntax import parsed

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom

_HAS_CODE = re.compile(rb"(?m)^\s*\w")


@dataclass(frozen=True, eq=False)
class Part:
    """A definition in one version."""

    node: ast.AST
    lines: range
    text: bytes = b""
    within: Import | None = None
    """The statement that has it, if it is a name of an import."""

    @cached_property
    def code(self) -> tuple[str, ...]:
        """Its statements, without what cannot change how it runs."""
        return tuple(statement.text for statement in outline(self.node))

    @property
    def indent(self) -> bytes:
        return self.text[: len(self.text) - len(self.text.lstrip(b" \t"))]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those that it binds in its module or class."""
        return tuple(dict.fromkeys(_bound(self.node)))


@dataclass(frozen=True, eq=False)
class Definition:
    file: str
    scope: str
    """The classes that it is in, each followed by a dot."""
    old: Part | None
    new: Part | None
    after: int = 0
    """The line of the newer file that its old text would follow."""
    block: tuple[Part, ...] = ()
    """The newer file's statements that it would stand among."""

    @property
    def part(self) -> Part:
        part = self.old or self.new
        assert part
        return part

    @property
    def name(self) -> str:
        node, names = self.part.node, self.part.names
        is_named = isinstance(node, ast.Assign) or not (names[1:] or isinstance(node, ast.Module))
        return self.scope + names[0] if names and is_named else self.scope[:-1] or TOP_LEVEL

    @property
    def change(self) -> str:
        """What became of its statements, from the old version to the new."""
        return diff_of(self.old.code if self.old else (), self.new.code if self.new else ())

    @property
    def is_a_function(self) -> bool:
        return isinstance((self.new or self.part).node, Function)


def changed_definitions(file: str, old: bytes | None, new: bytes | None) -> list[Definition]:
    """Compare two versions. A file that is gone, or cannot be taken apart, is one definition."""
    if old == new:
        return []
    before, after = parsed(old or b""), parsed(new or b"")
    sides = ((before, old or b""), (after, new or b""))
    if new is not None and all(
        _are_apart(tree.body) and (tree.body or not _HAS_CODE.search(text)) for tree, text in sides
    ):
        versions = _Versions(file, lines_of(old or b""), lines_of(new))
        return [*versions.changed("", before.body, after.body)]
    if old is None:
        return []
    was, now = (Part(tree, range(1, len(text.splitlines()) + 1), text) for tree, text in sides)
    return [Definition(file, "", was, None if new is None else now)]


def lines_of(text: bytes) -> list[bytes]:
    return text.removeprefix(BOM_UTF8).splitlines(keepends=True)


@dataclass(frozen=True)
class _Versions:
    file: str
    old: Sequence[bytes]
    new: Sequence[bytes]
    """The lines of each."""

    def changed(
        self, scope: str, old: Sequence[ast.stmt], new: Sequence[ast.stmt]
    ) -> Iterator[Definition]:
        before, after = tuple(_parts(old, self.old)), tuple(_parts(new, self.new))
        pairs = _paired(before, after)
        line = top = _top(after)
        for part in before:
            if now := pairs.get(part):
                line = max(now.lines[-1], top)
                if part.text != now.text:
                    yield from self._within(Definition(self.file, scope, part, now, line, after))
            elif not is_docstring(part.node):
                yield Definition(self.file, scope, part, None, line, after)
        paired = {*pairs.values()}
        added = (part for part in after if not (part in paired or is_docstring(part.node)))
        yield from (Definition(self.file, scope, None, part, block=after) for part in added)

    def _within(self, whole: Definition) -> Iterator[Definition]:
        """Take a class or an `if` apart, where both versions have it."""
        assert whole.old and whole.new
        old, new = whole.old.node, whole.new.node
        is_plain = _has_plain_blocks(old) and _has_plain_blocks(new)
        if is_plain and isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
            was, now = _opening(old, self.old), _opening(new, self.new)
            if was.code != now.code:
                yield replace(whole, old=was, new=now, after=now.lines[-1])
            yield from self.changed(f"{whole.scope}{new.name}.", old.body, new.body)
        elif is_plain and isinstance(old, ast.If) and _role(old) == _role(new):
            assert isinstance(new, ast.If)
            yield from self.changed(whole.scope, old.body, new.body)
            yield from self.changed(whole.scope, old.orelse, new.orelse)
        elif whole.old.code != whole.new.code:
            yield whole


def _paired(old: Sequence[Part], new: Sequence[Part]) -> dict[Part, Part]:
    """Pair those that are equal, then those that bind the same, and then those that do alike."""
    keys: list[Callable[[Part], object]] = [
        lambda part: part.text,
        lambda part: not isinstance(part.node, ast.ClassDef) and part.code,
        lambda part: part.names and (_role(part.node), part.names),
        lambda part: isinstance(part.node, ast.If) and (_role(part.node), part.names[:1]),
        lambda part: _role(part.node),
        lambda part: part.names[:1],
    ]
    pairs: dict[Part, Part] = {}
    for key in keys:
        taken, waiting = {*pairs.values()}, dict[object, list[Part]]()
        for part in (part for part in new if part not in taken):
            waiting.setdefault(key(part), []).append(part)
        for part in (part for part in old if part not in pairs and key(part)):
            if alike := waiting.get(key(part)):
                pairs[part] = alike.pop(0)
    return pairs


def _role(node: ast.AST) -> str:
    """Say what a statement is for, in words that an edit of it mostly leaves."""
    match node:
        case ast.If(test=test):
            return f"if {ast.unparse(test)}{' else' * bool(node.orelse)}"
        case ast.Expr(value=ast.Call(func=called)):
            return f"{ast.unparse(called)}()"
        case ast.Assign(targets=[target, *_]) | ast.AugAssign(target=target):
            return f"{ast.unparse(target)} ="
    return ""


def _parts(block: Sequence[ast.stmt], source: Sequence[bytes]) -> Iterator[Part]:
    for node in (node for node in block if not _is_an_overload(node)):
        lines = _lines(node)
        if not isinstance(node, Import):
            yield Part(node, lines, b"".join(source[lines.start - 1 : lines.stop - 1]))
            continue
        for name in node.names:
            alone = copy.copy(node)
            alone.names = [name]
            indent = source[lines.start - 1][: node.col_offset]
            yield Part(alone, lines, indent + ast.unparse(alone).encode(), node)


def _is_an_overload(node: ast.stmt) -> bool:
    """Those are only for type checkers, and the function that runs has the same name."""
    decorators = node.decorator_list if isinstance(node, Function) else ()
    return any(ast.unparse(one).rpartition(".")[2] == "overload" for one in decorators)


def _opening(node: ast.ClassDef, source: Sequence[bytes]) -> Part:
    bare = copy.copy(node)
    bare.body = []
    lines = range(_lines(node).start, _lines(node.body[0]).start)
    return Part(bare, lines, b"".join(source[lines.start - 1 : lines.stop - 1]))


def _top(block: Sequence[Part]) -> int:
    """Find the last line that has to stay above all else in a block."""
    line = block[0].lines.start - 1 if block else 0
    for part in block:
        if not (is_docstring(part.node) or getattr(part.node, "module", "") == "__future__"):
            break
        line = part.lines[-1]
    return line


def _has_plain_blocks(node: ast.AST) -> bool:
    """Whether it is a class or an `if` whose statements each have lines of their own."""
    if not isinstance(node, ast.ClassDef | ast.If):
        return False
    first, others = node.body[0], getattr(node, "orelse", [])
    # That rules out an `elif`, and a statement on the line of its `if` or `else`.
    is_aligned = all(one.col_offset == first.col_offset for one in others)
    return first.lineno > node.lineno and is_aligned and _are_apart([*node.body, *others])


def _are_apart(block: Sequence[ast.stmt]) -> bool:
    return all(one[-1] < other.start for one, other in pairwise(map(_lines, block)))


def _lines(node: ast.stmt) -> range:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, Function | ast.ClassDef):
        yield node.name
    elif isinstance(node, Import):
        yield from (one.asname or one.name.partition(".")[0] for one in node.names)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)
