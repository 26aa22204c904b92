"""Which definitions have to be put back together, going by their names. Pure.

That only saves runs. Whatever is missed here, the search finds as a further definition.
"""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from firstbad.investigations.code.definitions import Definition, Function, Part, lines_of
from firstbad.investigations.code.rank import Executed

Name = tuple[str, str]
"""A place and a name in it, which is empty for a module itself.

The place is a module, `module:Class.` within a class's body, `.last` for an attribute of something
called so, or empty for an attribute of anything.
"""

_ATTRIBUTE = re.compile(rb" def (\w+)|\n(?: {4}|\t)(\w+)(?::| = )|\.(\w+)(?:: [^=\n]+)? = ")
_OWN_ATTRIBUTE = re.compile(rb"self\.(\w+)(?:: [^=\n]+)? = ")
_WORD = re.compile(rb"(?<![\w.])\w+")


class Ties:
    def __init__(
        self,
        definitions: Sequence[Definition],
        sources: tuple[Mapping[str, bytes], Mapping[str, bytes]],
        executed: tuple[Executed, Executed],
    ) -> None:
        """Each pair has the old version's first. `sources` are the files that have changed."""
        self._all, self._new, (self._ran_before, self._ran) = definitions, sources[1], executed
        had, has = ({n for text in side.values() for n in _attributes(text)} for side in sources)
        classes = {(one.file, one.scope): one.block for one in definitions if one.scope}
        has |= {
            n for key, block in classes.items() for part in block for n in _in_class(*key, part)
        }
        self._lost_with: dict[Name, list[Definition]] = defaultdict(list)
        self._brought: dict[Definition, set[Name]] = {}
        self._used_by: dict[Name, list[Definition]] = defaultdict(list)
        self._calls: dict[str, list[tuple[Definition, ast.Call]]] = defaultdict(list)
        """Those that ran in the newer version, by the name that they call."""
        self._resigned: dict[str, list[Definition]] = defaultdict(list)
        """The functions whose signature has changed, by the name that they are called by."""
        for one in definitions:
            old, new = _given(one, one.old), _given(one, one.new)
            members = _in_class(one.file, one.scope, one.old) if one.scope and one.old else set()
            for name in (old | members) - new - has:
                self._lost_with[name].append(one)
            self._brought[one] = new - old - had
            ran = _nodes(one.new, self._ran.get(one.file, ()))
            for name in _used(one, ran):
                self._used_by[name].append(one)
            for called, call in _calls(ran):
                self._calls[called].append((one, call))
            was, now = _signature(one.old), _signature(one.new)
            if was and now and was != now:
                self._resigned[_called_by(one)].append(one)
        self._needs, self._partners = cache(self._needs_of), cache(self._partners_of)
        self._other_words = cache(self._unchanged_words)

    def with_needs(self, chosen: Iterable[Definition]) -> list[Definition]:
        """Add the removed names and imports that their old text uses."""
        return _closed(chosen, self._needs)

    def with_partners(self, chosen: Iterable[Definition]) -> list[Definition]:
        """Also add the changed definitions that would no longer fit them."""
        return _closed(chosen, lambda one: [*self._partners(one), *self._needs(one)])

    def is_a_helper(self, one: Definition) -> bool:
        """Whether it was added for other changes to use, and so goes unused once those are back."""
        return not one.old and any(user is not one for user in self._users(one))

    def has_to_stay(self, one: Definition) -> bool:
        """Whether it is a new name that code which counts as unchanged uses, as in annotations."""
        is_a_new_name = not (one.old or one.scope) and self._brought[one]
        return bool(is_a_new_name and self._other_words(one.file) & {*one.part.names})

    def _unchanged_words(self, file: str) -> set[str]:
        own = (one.new for one in self._all if one.file == file and one.new)
        changed = {line for part in own for line in part.lines}
        lines = (line for n, line in enumerate(lines_of(self._new[file]), 1) if n not in changed)
        return {word.decode() for word in _WORD.findall(b"".join(lines))}

    def _users(self, one: Definition) -> list[Definition]:
        return [user for name in sorted(self._brought[one]) for user in self._used_by[name]]

    def _needs_of(self, one: Definition) -> list[Definition]:
        return [other for other in self._missed(one, _nodes(one.old)) if not other.new]

    def _partners_of(self, one: Definition) -> list[Definition]:
        ran = _nodes(one.old, self._ran_before.get(one.file, ()))
        users = self._users(one)
        # A new function that uses it may stay, once nothing calls that any more.
        users = _closed(users, lambda user: self._users(user) if self._may_idle(user) else ())
        callees = (
            callee
            for called, call in _calls(ran)
            for callee in self._resigned[called]
            if _takes(callee, callee.old, call) and not _takes(callee, callee.new, call)
        )
        is_resigned = one in self._resigned[_called_by(one)]
        callers = (
            caller
            for caller, call in (self._calls[_called_by(one)] if is_resigned else ())
            if _takes(one, one.new, call) and not _takes(one, one.old, call)
        )
        others = (user for user in users if not (self._may_idle(user) or self.has_to_stay(user)))
        others_of_it = [*self._on_new_bases(one), *self._accessors(one)]
        return [*self._missed(one, ran), *others, *callees, *callers, *others_of_it]

    def _accessors(self, one: Definition) -> list[Definition]:
        """List the other parts of a new property."""
        added = (other for other in self._all if other.block is one.block and not other.old)
        return (
            [other for other in added if other.name == one.name]
            if not one.old and one.is_a_function
            else []
        )

    def _on_new_bases(self, one: Definition) -> list[Definition]:
        """List the changed methods that ran, if it is the opening of their class."""
        if not (one.old and one.new and isinstance(one.new.node, ast.ClassDef)):
            return []
        own = (d for d in self._all if (d.file, d.scope) == (one.file, f"{one.name}."))
        ran = self._ran.get(one.file, ())
        return [d for d in own if d.old and d.is_a_function and has_run(d.new, ran)]

    def _may_idle(self, one: Definition) -> bool:
        return one.is_a_function and self.is_a_helper(one)

    def _missed(self, one: Definition, nodes: Iterable[ast.AST]) -> Iterator[Definition]:
        for name in sorted(_used(one, nodes)):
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


def has_run(part: Part | None, ran: Collection[int]) -> bool:
    """Whether it ran, which for a function means that it was called."""
    if not part:
        return False
    first = part.node.body[0].lineno if isinstance(part.node, Function) else part.lines.start
    return any(line in ran for line in range(first, part.lines.stop))


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _given(one: Definition, part: Part | None) -> set[Name]:
    """Name what one version of a definition provides, in each way that code can reach it."""
    if not part:
        return set()
    module = module_of(one.file)
    homes = ("",) if one.scope else (module, f".{module.rpartition('.')[2]}")
    itself = {(module, "")} if isinstance(part.node, ast.Module) else set()
    return {(home, name) for home in homes for name in part.names} | itself | _attributes(part.text)


def _in_class(file: str, scope: str, part: Part) -> set[Name]:
    """Name what a statement of a class gives that class, or its instances."""
    names = (*part.names, *(name.decode() for name in _OWN_ATTRIBUTE.findall(part.text)))
    return {(f"{module_of(file)}:{scope}", name) for name in names}


def _attributes(code: bytes) -> set[Name]:
    """Name its methods, its fields and the attributes that it sets. Parsing would be slower."""
    return {("", b"".join(found).decode()) for found in _ATTRIBUTE.findall(code)}


def _used(user: Definition, nodes: Iterable[ast.AST]) -> set[Name]:
    found: set[Name] = set()
    file, own = user.file, module_of(user.file)
    found.add((own.rpartition(".")[0], ""))  # its package
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.update([(own, node.id), (f"{own}:{user.scope}", node.id)])
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            owner = _last_name(node.value)
            home = f"{own}:{user.scope}" if owner == "self" else f".{owner}"
            found.update([("", node.attr), (home, node.attr)])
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


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _calls(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.Call]]:
    return ((_last_name(node.func), node) for node in nodes if isinstance(node, ast.Call))


def _called_by(one: Definition) -> str:
    return one.name.removesuffix(".__init__").rpartition(".")[2]


def _takes(callee: Definition, version: Part | None, call: ast.Call) -> bool:
    """Whether one version of a function accepts a call's arguments."""
    assert version and isinstance(version.node, Function)
    parameters, is_bound = version.node.args, "@staticmethod" not in _signature(version)
    in_order = [one.arg for one in (*parameters.posonlyargs, *parameters.args)]
    in_order = in_order[1:] if callee.scope and is_bound else in_order
    named = {one.arg for one in call.keywords}
    unknown = named - {None, *in_order, *(one.arg for one in parameters.kwonlyargs)}
    if unknown and not parameters.kwarg:
        return False
    if any(isinstance(one, ast.Starred) for one in call.args):
        return True
    required = in_order[len(call.args) : max(len(in_order) - len(parameters.defaults), 0)]
    return named.issuperset(required) and bool(parameters.vararg or len(call.args) <= len(in_order))
