"""Cut statements, arguments, elements and sizes out of Python code, and keep its layout."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import libcst as cst
from libcst import metadata

from firstbad.investigations.shrinking import cuts
from firstbad.investigations.shrinking.cuts import Offers, smaller

_REMOVE, _UNWRAP = "remove", "unwrap"
_Action = str | int
"""One of those two, or a number's new value."""
_AFTER = ("comma", "whitespace_after_arg")
_ITEMS: dict[type, str] = {
    cst.Call: "args",
    cst.Dict: "elements",
    cst.List: "elements",
    cst.ImportFrom: "names",
}


class Code(cst.CSTVisitor):
    def __init__(self, text: str, failing: Collection[int], shared: Collection[str]) -> None:
        """`failing` are its lines on the traceback, and `shared` the names that other files use.

        Raises ValueError if it is not Python.
        """
        try:
            wrapper = metadata.MetadataWrapper(cst.parse_module(text), unsafe_skip_copy=True)
        except cst.ParserSyntaxError as error:
            raise ValueError(error.message) from None
        self._module, self._failing, self._shared = wrapper.module, failing, shared
        self._places = wrapper.resolve(metadata.PositionProvider)
        self._top, self._used = {*self._module.body}, set[str]()
        self._uses: dict[int, set[tuple[int, int]]] = defaultdict(set)
        """By the first line that binds a name: the last that does, and a line that uses it."""
        for scope in filter(None, set(wrapper.resolve(metadata.ScopeProvider).values())):
            for use in scope.accesses:
                own = [one for one in use.referents if isinstance(one, metadata.Assignment)]
                self._used |= {one.name for one in own}
                if bound := [self._lines(one.node).start for one in own]:
                    self._uses[min(bound)].add((max(bound), self._lines(use.node).start))
        self._stop = min(
            (self._lines(s).stop for s in self._module.body if self._fails_at_top(s)), default=None
        )
        self.offers: Offers[tuple[cst.CSTNode, _Action]] = Offers()
        self._module.visit(self)

    def without(self, keys: Collection[str]) -> str:
        return self._module.visit(_Editor(dict(self.offers.chosen(keys)[::-1]))).code

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.SimpleStatementLine | cst.BaseCompoundStatement):
            self._offer_statement(node)
        elif isinstance(node, cst.Arg) and (node.keyword or node.star):
            self._offer(node, cuts.OPTION)
            self._offer_size(node.keyword.value if node.keyword else "", node.value)
        elif isinstance(node, cst.Decorator):
            self._offer(node, cuts.STATEMENT)
        elif isinstance(node, cst.Call):
            for argument in (one for one in node.args if not one.keyword):
                self._offer_size(self._text(node.func), argument.value)
        elif isinstance(node, cst.Assign):
            self._offer_size(self._text(node.targets[0].target), node.value)
        elif isinstance(node, cst.DictElement):
            self._offer(node, cuts.OPTION)
            self._offer_size(self._text(node.key).strip("'\""), node.value)
        elif isinstance(node, cst.List):
            for element in node.elements:
                self._offer(element, min(cuts.LIKELY_NEEDED, 1 / len(node.elements)))
        elif isinstance(node, cst.ImportFrom) and isinstance(node.names, Sequence):
            for alias in node.names if len(node.names) > 1 else ():
                if (alias.evaluated_alias or alias.evaluated_name) not in self._used:
                    self._offer(alias, cuts.UNUSED)
        # What the program checks and says of its bug stays as its author wrote it.
        return not isinstance(node, cst.Assert | cst.Raise | cst.Subscript | cst.FormattedString)

    def _offer_statement(self, node: cst.SimpleStatementLine | cst.BaseCompoundStatement) -> None:
        lines, text = self._lines(node), self._text(node)
        if isinstance(node, cst.With | cst.If | cst.Try):
            self.offers.add(f"unwrap {text[:30]}", 1, cuts.LIKELY_NEEDED, (node, _UNWRAP))
        is_docstring = node is self._module.body[0] and self._module.get_docstring()
        if is_docstring or text == "pass" or any(line in lines for line in self._failing):
            return
        uses = (use for line in lines for use in self._uses.get(line, ()))
        if any(last in lines and at not in lines for last, at in uses):
            return  # it can go once its uses have
        risk = cuts.STATEMENT
        if isinstance(node, cst.FunctionDef | cst.ClassDef) and node in self._top:
            if node.name.value in self._shared:
                return
            risk = cuts.STATEMENT if node.decorators else cuts.UNUSED
        elif text.startswith(("import ", "from ")) or (self._stop and lines.start >= self._stop):
            risk = cuts.UNUSED
        elif text.startswith(("print(", "log", '"""')):
            risk = cuts.LIKELY_IDLE
        self.offers.add(text[:30], len(lines), risk, (node, _REMOVE))

    def _offer(self, node: cst.CSTNode, risk: float) -> None:
        words = self._text(node).partition(",")[0][:30]
        self.offers.add(words, len(self._lines(node)) - 0.6, risk, (node, _REMOVE))

    def _offer_size(self, name: str, value: cst.CSTNode) -> None:
        if isinstance(value, cst.Integer):
            for size, gain, risk in reversed([*smaller(name, value.evaluated_value)]):
                self.offers.add(f"{name} {value.value} to {size}", gain, risk, (value, size))

    def _fails_at_top(self, statement: cst.CSTNode) -> bool:
        is_definition = isinstance(statement, cst.FunctionDef | cst.ClassDef)
        return not is_definition and any(line in self._lines(statement) for line in self._failing)

    def _lines(self, node: cst.CSTNode) -> range:
        place = self._places[node]
        return range(place.start.line, place.end.line + 1)

    def _text(self, node: cst.CSTNode) -> str:
        bare = node.with_changes(leading_lines=()) if hasattr(node, "leading_lines") else node
        return self._module.code_for_node(bare).strip()


class _Editor(cst.CSTTransformer):
    """Each node is edited by its parent, which hands its line breaks on to a neighbour."""

    def __init__(self, actions: dict[cst.CSTNode, _Action]) -> None:
        self._actions = actions

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        old, new = original_node, updated_node
        if isinstance(size := self._actions.get(old), int):
            return cst.Integer(str(size))
        if isinstance(old, cst.Module | cst.IndentedBlock):
            return new.with_changes(body=self._statements(old.body, new.body))
        if isinstance(old, cst.Decorator) and old in self._actions:
            return cst.RemoveFromParent()
        field = _ITEMS.get(type(old), "")
        if not isinstance(items := getattr(old, field, None), Sequence):
            return new
        kept = self._items(items, getattr(new, field))
        if kept or not items:
            return new.with_changes(**{field: kept})
        if isinstance(old, cst.ImportFrom):
            return new  # the whole statement is a cut of its own
        return cst.Call(new.func) if isinstance(old, cst.Call) else type(old)([])

    def _statements(self, old: Sequence[cst.CSTNode], new: Sequence[Any]) -> list[Any]:
        kept: list[Any] = []
        gap: list[cst.EmptyLine] = []
        for before, statement in zip(old, new, strict=True):
            action, inner = self._actions.get(before), [statement]
            if action == _UNWRAP and isinstance(statement.body, cst.IndentedBlock):
                inner = [*statement.body.body]
            if action:
                blank = [line for line in statement.leading_lines if not line.comment]
                gap = max(gap, blank, key=len)
            for one in () if action == _REMOVE else inner:
                if not kept and before is not old[0]:
                    one = one.with_changes(
                        leading_lines=[n for n in one.leading_lines if n.comment]
                    )
                elif kept and all(line.comment for line in one.leading_lines):
                    one = one.with_changes(leading_lines=[*gap[:1], *one.leading_lines])
                kept.append(one)
                gap = []
        return kept

    def _items(self, old: Sequence[cst.CSTNode], new: Sequence[Any]) -> list[Any]:
        kept: list[Any] = []
        for before, item in zip(old, new, strict=True):
            space = getattr(item.comma, "whitespace_after", None)
            if self._actions.get(before) != _REMOVE:
                kept.append(item)
            elif kept and (before is old[-1] or isinstance(space, cst.ParenthesizedWhitespace)):
                after = {name: getattr(item, name) for name in _AFTER if hasattr(item, name)}
                kept[-1] = kept[-1].with_changes(**after)
        return kept
