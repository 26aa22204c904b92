"""What each frame of a traceback was doing: raising, or calling what."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import os
from types import FrameType
from typing import Any, NamedTuple

EMULATION = os.path.dirname(__file__) + os.sep
_INSIDE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STDLIB = os.path.dirname(os.__file__) + os.sep


class Step(NamedTuple):
    frame: FrameType
    offset: int
    line: int

    @property
    def file(self) -> str:
        return self.frame.f_code.co_filename

    @property
    def is_ours(self) -> bool:
        return self.file.startswith(EMULATION)

    @property
    def is_foreign(self) -> bool:
        """Whether it is of the program or of a library other than torch."""
        if self.file.startswith((_INSIDE, "<frozen ")):
            return False
        is_torch = str(self.frame.f_globals.get("__name__")).partition(".")[0] == "torch"
        return not (is_torch or (self.file.startswith(_STDLIB) and "-packages/" not in self.file))

    @property
    def raises(self) -> bool:
        """Whether it is at a `raise`, and neither at an `assert` nor at work on the message."""
        return self._instruction == "RAISE_VARARGS" and bool(self._around(ast.Raise))

    @property
    def calls(self) -> list[ast.Call]:
        """The call that it is in. Before Python 3.11, every call that begins on its line."""
        found = self._around(ast.Call) if "CALL" in self._instruction else []
        if positions := getattr(self.frame.f_code, "co_positions", None):
            _, line, _, column = next(itertools.islice(positions(), self.offset // 2, None))
            exact = [one for one in found if (one.end_lineno, one.end_col_offset) == (line, column)]
            return exact or found
        return [one for one in found if self.line in (one.lineno, one.func.end_lineno)] or found

    @property
    def _instruction(self) -> str:
        code = self.frame.f_code.co_code
        names = (dis.opname[code[at]] for at in range(self.offset, -1, -2))
        return next((name for name in names if name != "CACHE"), "")

    def _around(self, kind: type) -> list[Any]:
        nodes = (node for node in _nodes(self.file) if isinstance(node, kind))
        return [node for node in nodes if node.lineno <= self.line <= node.end_lineno]  # type: ignore[attr-defined]


def steps_of(error: BaseException) -> list[Step]:
    """List them, the outermost first."""
    found, trace = [], error.__traceback__
    while trace:
        found.append(Step(trace.tb_frame, trace.tb_lasti, trace.tb_lineno or 0))
        trace = trace.tb_next
    return found


@functools.lru_cache(maxsize=32)
def _nodes(file: str) -> list[ast.AST]:
    tree = ast.parse("".join(linecache.getlines(file)))
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Raise, ast.Call))]
