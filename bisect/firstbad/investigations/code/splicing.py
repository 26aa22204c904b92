"""Put the old text of some definitions back into a file, and write that as a diff. Pure."""

import ast
import copy
import difflib
import io
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence

from firstbad.investigations.code.definitions import Definition, Part, lines_of


def put_back(definitions: Sequence[Definition], new: bytes) -> bytes:
    """Return the newer file with these as they were. All its other lines stay as they are."""
    for whole in (one.part for one in definitions if isinstance(one.part.node, ast.Module)):
        return whole.text or b"\n"  # a diff cannot make an empty file
    end = b"\r\n" if b"\r\n" in new else b"\n"
    gone = {one.new for one in definitions if one.new}
    edited = [b"", *lines_of(new)]  # by their numbers
    for one in definitions:
        if one.new:
            left, span = _left_of(one, gone, definitions), one.new.lines
            edited[span.start : span.stop] = [b""] * len(span)
            edited[span.start] = left and one.new.indent + left + end
    for one in sorted(definitions, key=lambda one: one.part.lines.start):
        if one.old:
            indent = one.block[0].indent if one.block else b""
            is_spaced = not one.new and hasattr(one.old.node, "decorator_list")
            gap = end * is_spaced * (1 if indent else 2)
            text = _indented(one.old, indent)
            edited[one.after] = _ended(edited[one.after], end) + gap + _ended(text, end)
    return BOM_UTF8 * new.startswith(BOM_UTF8) + b"".join(edited)


def _left_of(one: Definition, gone: set[Part], definitions: Sequence[Definition]) -> bytes:
    """Return what stays in a statement's place: an import's other names, or a block's `pass`."""
    assert one.new
    whole = one.new.within
    if whole and (others := [p for p in one.block if p.within is whole and p not in gone]):
        rest = copy.copy(whole)
        rest.names = [name for part in others for name in getattr(part.node, "names", ())]
        return ast.unparse(rest).encode()
    is_refilled = any(other.old and other.block is one.block for other in definitions)
    is_emptied = gone.issuperset(one.block) and not is_refilled
    return b"pass" if is_emptied and one.new.lines == one.block[0].lines else b""


def _indented(part: Part, indent: bytes) -> bytes:
    if part.indent == indent:
        return part.text
    lines = lines_of(part.text)
    return b"".join(indent + one.removeprefix(part.indent) if one.strip() else one for one in lines)


def _ended(text: bytes, end: bytes) -> bytes:
    return text if text.endswith((b"\n", b"\r")) or not text else text + end


def unified(file: str, before: bytes | None, after: bytes) -> bytes:
    """Write the diff that `patch -p1` applies. A file that is None is not there yet."""
    names = (b"/dev/null" if before is None else f"a/{file}".encode(), f"b/{file}".encode())
    old, new = (io.BytesIO(text).readlines() for text in (before or b"", after))

    def lines() -> Iterator[bytes]:
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, *names):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"

    return b"".join(lines())
