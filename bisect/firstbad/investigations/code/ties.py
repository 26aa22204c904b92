"""Which definitions have to be put back together, going by their names. Pure.

That only saves runs. Whatever is missed here, the search finds as a further definition.
"""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache

from firstbad.investigations.code.definitions import Definition, Function, Part
from firstbad.investigations.code.rank import Executed

Name = tuple[str, str]
"""A module and a name in it. An attribute has no module, and a module itself no name."""

_ATTRIBUTE = re.compile(rb" def (\w+)|\n(?: {4}|\t)(\w+)(?::| = )|\.(\w+)(?:: [^=\n]+)? = ")


class Ties:
    def __init__(
        self,
        definitions: Sequence[Definition],
        sources: tuple[Iterable[bytes], Iterable[bytes]],
        executed: tuple[Executed, Executed],
    ) -> None:
        """Each pair has the old version's first. `sources` are the files that have changed."""
        self._all, (self._ran_before, self._ran) = definitions, executed
        had, has = ({name for text in side for name in _attributes(text)} for side in sources)
        self._lost_with: dict[Name, list[Definition]] = defaultdict(list)
        self._brought: dict[Definition, set[Name]] = {}
        self._used_by: dict[Name, list[Definition]] = defaultdict(list)
        for one in definitions:
            old, new = _given(one, one.old), _given(one, one.new)
            for name in old - new - has:
                self._lost_with[name].append(one)
            self._brought[one] = new - old - had
            for name in _used(one.file, _nodes(one.new, self._ran.get(one.file, ()))):
                self._used_by[name].append(one)
        self._needs, self._partners = cache(self._needs_of), cache(self._partners_of)

    def with_needs(self, chosen: Iterable[Definition]) -> list[Definition]:
        """Add the removed names and imports that their old text uses."""
        return _closed(chosen, self._needs)

    def with_partners(self, chosen: Iterable[Definition]) -> list[Definition]:
        """Also add the changed definitions that would no longer fit them."""
        return _closed(chosen, lambda one: [*self._partners(one), *self._needs(one)])

    def is_a_helper(self, one: Definition) -> bool:
        """Whether it was added for other changes to use, and so goes unused once those are back."""
        users = (user for name in self._brought[one] for user in self._used_by[name])
        return not one.old and any(user is not one for user in users)

    def _needs_of(self, one: Definition) -> list[Definition]:
        return [other for other in self._missed(one, _nodes(one.old)) if not other.new]

    def _partners_of(self, one: Definition) -> list[Definition]:
        ran = _nodes(one.old, self._ran_before.get(one.file, ()))
        users = (user for name in sorted(self._brought[one]) for user in self._used_by[name])
        callees = (other for other in self._all if _misfits(ran, other, other.old, other.new))
        callers = (
            other
            for other in (self._all if _signature(one.old) != _signature(one.new) else ())
            if _misfits(_nodes(other.new, self._ran.get(other.file, ())), one, one.new, one.old)
        )
        return [*self._missed(one, ran), *users, *callees, *callers]

    def _missed(self, one: Definition, nodes: Iterable[ast.AST]) -> Iterator[Definition]:
        for name in sorted(_used(one.file, nodes)):
            yield from self._lost_with.get(name, ())


def _closed(
    chosen: Iterable[Definition], further: Callable[[Definition], Iterable[Definition]]
) -> list[Definition]:
    found = [*dict.fromkeys(chosen)]
    known = {*found}
    for one in found:
        new = [*dict.fromkeys(other for other in further(one) if other not in known)]
        found += new
        known.update(new)
    return found


def _nodes(part: Part | None, ran: Collection[int] | None = None) -> list[ast.AST]:
    """List all of its nodes, or those on lines that ran."""
    nodes = [*ast.walk(part.node)] if part else []
    if ran is None:
        return nodes
    return [one for one in nodes if getattr(one, "lineno", None) in ran]


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _given(one: Definition, part: Part | None) -> set[Name]:
    """Name what one version of a definition provides."""
    if not part:
        return set()
    module = module_of(one.file)
    names = {("" if one.scope else module, name) for name in part.names}
    itself = {(module, "")} if isinstance(part.node, ast.Module) else set()
    return names | itself | _attributes(part.text)


def _attributes(code: bytes) -> set[Name]:
    """Name its methods, its fields and the attributes that it sets. Parsing would be slower."""
    return {("", b"".join(found).decode()) for found in _ATTRIBUTE.findall(code)}


def _used(file: str, nodes: Iterable[ast.AST]) -> set[Name]:
    found, own = set(), module_of(file)
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.add((own, node.id))
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            found.add(("", node.attr))
        elif isinstance(node, ast.Import):
            found.update((one.name, "") for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = posixpath.normpath(file + "/.." * node.level).split("/") if node.level else []
            module = ".".join(filter(None, [*start, node.module]))
            for one in node.names:
                found.update([(module, ""), (module, one.name), (f"{module}.{one.name}", "")])
    return found


def _signature(part: Part | None) -> str:
    return part.code[0] if part and isinstance(part.node, Function) else ""


def _misfits(
    nodes: Iterable[ast.AST], callee: Definition, meant: Part | None, other: Part | None
) -> bool:
    """Whether one of the nodes is a call that only the `meant` version of a function takes."""
    if not (meant and other and _signature(meant) != _signature(other)):
        return False
    if not (isinstance(meant.node, Function) and isinstance(other.node, Function)):
        return False
    name = callee.name.removesuffix(".__init__").rpartition(".")[2]
    is_bound = bool(callee.scope) and "@staticmethod" not in _signature(meant)
    return any(
        _takes(meant.node.args, call, is_bound) and not _takes(other.node.args, call, is_bound)
        for call in nodes
        if isinstance(call, ast.Call)
        and name == (getattr(call.func, "attr", None) or getattr(call.func, "id", None))
    )


def _takes(parameters: ast.arguments, call: ast.Call, is_bound: bool) -> bool:
    in_order = [one.arg for one in (*parameters.posonlyargs, *parameters.args)][is_bound:]
    named = {one.arg for one in call.keywords}
    unknown = named - {None, *in_order, *(one.arg for one in parameters.kwonlyargs)}
    if unknown and not parameters.kwarg:
        return False
    if None in named or any(isinstance(one, ast.Starred) for one in call.args):
        return True
    required = in_order[len(call.args) : max(len(in_order) - len(parameters.defaults), 0)]
    return named.issuperset(required) and bool(parameters.vararg or len(call.args) <= len(in_order))
