"""Cut whole statements out of long code, many at a time. `Code` is finer, and 30 times as slow."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from firstbad.investigations.shrinking.cuts import Offers
from firstbad.model.basics.digests import digest
from firstbad.model.basics.syntax import parsed

_MOST_BLOCKS = 64
_LONG = 30
"""Lines of a compound statement whose own statements are looked at one by one."""
_BODIES = ("body", "orelse", "finalbody")


@dataclass(frozen=True, eq=False)
class _Statement:
    lines: range
    """Counted from 1."""
    binds: frozenset[str]
    uses: frozenset[str]
    within: "_Statement | None"
    body: range
    """The lines of the block that it is in."""


class Outline:
    def __init__(self, text: str, failing: Collection[int], shared: Collection[str]) -> None:
        """`failing` are its lines on the traceback, and `shared` the names that other files use.

        Text that is not Python offers no cut.
        """
        self._lines = text.split("\n")
        self._statements = [*self._each(parsed(text).body, None)]
        needed = self._needed(failing, shared)
        outermost = (one for one in self._statements if not one.within or one.within in needed)
        spare = [one for one in outermost if one not in needed]
        size = -(-len(spare) // _MOST_BLOCKS) or 1
        blocks = [spare[start : start + size] for start in range(0, len(spare), size)]
        self.offers: Offers[list[_Statement]] = Offers()
        for block in reversed(blocks):  # what comes later may need what comes first
            name = digest([self._lines[one.lines[0] - 1] for one in block])[:12]
            self.offers.add(name, sum(len(one.lines) for one in block), 0.3 / len(blocks), block)

    def without(self, keys: Collection[str]) -> str:
        gone = {one for block in self.offers.chosen(keys) for one in block}
        filled = {one.body for one in self._statements if one not in gone}
        lines: list[str | None] = [*self._lines]
        for one in (one for one in self._statements if one in gone):
            start, stop = one.lines.start - 1, one.lines.stop - 1
            first = self._lines[start]
            lines[start:stop] = [None] * len(one.lines)
            if one.within and one.body not in filled:
                lines[start] = first[: len(first) - len(first.lstrip())] + "pass"
                filled.add(one.body)
            elif start and not self._lines[start - 1].strip():
                lines[start - 1] = None
        return "\n".join(line for line in lines if line is not None)

    def _each(self, body: Sequence[ast.stmt], within: _Statement | None) -> Iterator[_Statement]:
        """Statements that share a line are one."""
        groups: list[list[ast.stmt]] = []
        for node in body:
            if groups and node.lineno == groups[-1][-1].end_lineno:
                groups[-1].append(node)
            else:
                groups.append([node])
        for nodes in groups:
            lines = _lines_of(nodes)
            bodies = [*self._bodies(nodes[0])] if len(lines) > _LONG else []
            binds, uses = _names(nodes, {node for inner in bodies for node in inner})
            yield (statement := _Statement(lines, binds, uses, within, _lines_of(body)))
            for inner in bodies:
                yield from self._each(inner, statement)

    def _bodies(self, node: ast.stmt) -> Iterator[list[ast.stmt]]:
        for body in filter(None, (getattr(node, name, None) for name in _BODIES)):
            line = self._lines[body[0].lineno - 1]
            if not line[: body[0].col_offset].strip() and not line.lstrip().startswith("elif"):
                yield body

    def _needed(self, failing: Collection[int], shared: Collection[str]) -> set[_Statement]:
        """Follow the names back from the lines that fail."""
        binding: dict[str, list[_Statement]] = defaultdict(list)
        for one in self._statements:
            for name in one.binds:
                binding[name].append(one)
        waiting = [one for one in self._statements if any(at in one.lines for at in failing)]
        waiting += [one for name in shared for one in binding.pop(name, ())]
        needed = set()
        while waiting:
            if (one := waiting.pop()) not in needed:
                needed.add(one)
                waiting += [other for name in one.uses for other in binding.pop(name, ())]
                waiting += [one.within] if one.within else []
        return needed


def _lines_of(nodes: Sequence[ast.stmt]) -> range:
    first = (*getattr(nodes[0], "decorator_list", ()), nodes[0])[0]
    return range(first.lineno, (nodes[-1].end_lineno or 0) + 1)


def _names(
    nodes: Sequence[ast.AST], apart: Collection[ast.AST]
) -> tuple[frozenset[str], frozenset[str]]:
    """List the names that statements bind, and those that they use, whatever their scopes."""
    binds, uses, waiting = set(), set(), [(node, True) for node in nodes]
    while waiting:
        node, is_outermost = waiting.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            uses.add(node.id)
        elif isinstance(node, ast.Attribute):
            uses.add(node.attr)
        elif isinstance(node, ast.Name) and is_outermost:
            binds.add(node.id)
        elif isinstance(node, ast.alias) and is_outermost:
            binds.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            binds |= {node.name} if is_outermost else set()
            is_outermost = False
        waiting += [(one, is_outermost) for one in ast.iter_child_nodes(node) if one not in apart]
    return frozenset(binds), frozenset(uses)
