"""Which definitions have to be put back together, going by their names. Pure.

That only saves runs. Whatever is missed here, the search finds as a further definition.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from firstbad.investigations.code.definitions import Definition, lines_of
from firstbad.investigations.code.names import (
    Name,
    attributes_in,
    called_as,
    calls_in,
    given_by,
    has_run,
    members_of,
    nodes_of,
    signature_of,
    takes,
    used_by,
)
from firstbad.investigations.code.rank import Executed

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
        had, has = ({n for text in side.values() for n in attributes_in(text)} for side in sources)
        classes = {(one.file, one.scope): one.block for one in definitions if one.scope}
        has.update(*(members_of(*key, part) for key in classes for part in classes[key]))
        self._lost_with: dict[Name, list[Definition]] = defaultdict(list)
        self._brought: dict[Definition, set[Name]] = {}
        self._used_by: dict[Name, list[Definition]] = defaultdict(list)
        self._calls: dict[str, list[tuple[Definition, ast.Call]]] = defaultdict(list)
        """Those that ran in the newer version, by the name that they call."""
        self._resigned: dict[str, list[Definition]] = defaultdict(list)
        """The functions whose signature has changed, by the name that they are called by."""
        for one in definitions:
            old, new = given_by(one, one.old), given_by(one, one.new)
            members = members_of(one.file, one.scope, one.old) if one.scope and one.old else set()
            members = {name for name in members if one.new or name[1] in one.part.names}
            for name in (old | members) - new - has:
                self._lost_with[name].append(one)
            self._brought[one] = new - old - had
            ran = nodes_of(one.new, self._ran.get(one.file, ()))
            for name in used_by(one, ran):
                self._used_by[name].append(one)
            for called, call in calls_in(ran):
                self._calls[called].append((one, call))
            was, now = signature_of(one.old), signature_of(one.new)
            if was and now and was != now:
                self._resigned[called_as(one)].append(one)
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
        return [other for other in self._missed(one, nodes_of(one.old)) if not other.new]

    def _partners_of(self, one: Definition) -> list[Definition]:
        ran = nodes_of(one.old, self._ran_before.get(one.file, ()))
        users = self._users(one)
        # A new function that uses it may stay, once nothing calls that any more.
        users = _closed(users, lambda user: self._users(user) if self._may_idle(user) else ())
        callees = (
            callee
            for called, call in calls_in(ran)
            for callee in self._resigned[called]
            if takes(callee, callee.old, call) and not takes(callee, callee.new, call)
        )
        is_resigned = one in self._resigned[called_as(one)]
        callers = (
            caller
            for caller, call in (self._calls[called_as(one)] if is_resigned else ())
            if takes(one, one.new, call) and not takes(one, one.old, call)
        )
        others = (user for user in users if not (self._may_idle(user) or self.has_to_stay(user)))
        its_own = [*self._on_new_bases(one), *self._accessors(one)]
        return [*self._missed(one, ran), *others, *callees, *callers, *its_own]

    def _accessors(self, one: Definition) -> list[Definition]:
        """List the other parts of a new property."""
        if one.old or not one.is_a_function:
            return []
        added = (other for other in self._all if other.block is one.block and not other.old)
        return [other for other in added if other.name == one.name]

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
        for name in sorted(used_by(one, nodes)):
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
