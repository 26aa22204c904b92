"""Describe an exception with all that is behind it, and remember the latest that were caught."""

from __future__ import annotations

import os
import sys
from _thread import get_ident

from .. import hooks, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    Record = dict[str, Any]

_MOST_CHAINS = 50
_LONGEST_CHAIN = 20
_MOST_SEEN = 5
_describing: set[int] = set()
seen: list[Record] = []
"""The latest exceptions that the program logged, or that a future took in."""
observers: list[Callable[[BaseException], None]] = []
_LIKE_BUILTINS = ("/_firstbad/builtin.py", "/_firstbad/looks.py", "/_firstbad/capture/sandboxed.py")
"""These stand in for built-in functions, which have no frame."""


def install() -> None:
    hooks.after_import("traceback", _watch_formatting)
    os.register_at_fork(after_in_child=seen.clear)


def describe(error: BaseException) -> Record:
    """Return its traceback, and its chains of causes: one for each member of a group."""
    _describing.add(get_ident())
    try:
        import itertools

        show(error)
        chains = list(itertools.islice(_chains(error, "from", ()), _MOST_CHAINS))
        text = _traceback(error)
        if error.__suppress_context__ and error.__context__ and not error.__cause__:
            text = f"{_traceback(error.__context__)}\n`from None` hid that behind:\n\n{text}"
    except InterruptedError:  # a signal came while the sandbox held one of these calls
        return describe(error)
    except Exception:  # no memory left, or a broken __str__: the type is still evidence
        chains, text = [[{"type": _type(error), "message": "", "frames": [], "via": "from"}]], ""
    finally:
        _describing.discard(get_ident())
    return {"chains": chains, "traceback": shorten(text, 100_000)}


def show(error: BaseException, depth: int = 0) -> None:
    """Show the observers an exception, and those that the program had caught on the way to it."""
    for observer in observers:
        observer(error)
    behind = error.__cause__ or error.__context__
    # What the instruments caught themselves, they have dealt with.
    trace = behind and behind.__traceback__
    is_dealt_with = trace and trace.tb_frame.f_code.co_filename.startswith(records.OURS)
    if observers and depth < _LONGEST_CHAIN:
        for one in _members(error) or ([behind] if behind and not is_dealt_with else []):
            show(one, depth + 1)


def remember(error: object) -> None:
    if isinstance(error, Exception) and error.__traceback__ and not _importing(error):
        # Described at once: to keep the exception would keep its frames' tensors.
        record = describe(error)
        seen[:] = [*(one for one in seen if one != record), record][-_MOST_SEEN:]


def frames(walk: Any) -> list[tuple[str, int, str, str]]:
    import linecache

    found = []
    for frame, line in walk:
        code = frame.f_code
        file = _source_of(frame)
        if file.endswith(_LIKE_BUILTINS):
            continue
        text = linecache.getline(file, line or 0).strip()[:300]
        name = getattr(code, "co_qualname", code.co_name)
        found.append((file, line or 0, name, text))
    return found if len(found) <= 400 else found[:200] + found[-200:]


def _source_of(frame: Any) -> str:
    """Name a frame's file. Cython's are relative to the folder that they were compiled in."""
    file: str = frame.f_code.co_filename
    module = frame.f_globals.get("__file__")
    if isinstance(module, str) and module.endswith(".so") and not file.startswith(("/", "<")):
        return f"{module.rpartition('/')[0]}/{file.rpartition('/')[2]}"
    return file


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"


def _traceback(error: BaseException) -> str:
    import traceback

    return "".join(traceback.format_exception(type(error), error, error.__traceback__))


def _chains(error: BaseException, via: str, above: tuple[int, ...]) -> Iterator[list[Record]]:
    link, above = _link(error, via), (*above, id(error))
    behind = [(member, "member") for member in _members(error)]
    if not behind and error.__cause__ is not None:
        behind = [(error.__cause__, "from")]
    elif not behind and error.__context__ is not None:
        behind = [(error.__context__, "handling")]
    behind = [(one, how) for one, how in behind if id(one) not in above]
    if not behind or len(above) >= _LONGEST_CHAIN:
        yield [link]
        return
    for one, how in behind:
        for chain in _chains(one, how, above):
            yield [link, *chain]


def _members(error: Any) -> list[BaseException]:
    # By name, to take in the backport for Python 3.10 and earlier.
    is_group = any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__)
    return list(error.exceptions) if is_group else []


def _link(error: Any, via: str) -> Record:
    import traceback

    link = {
        "type": _type(error),
        "message": shorten(str(error), 10_000),
        "frames": frames(traceback.walk_tb(error.__traceback__)),
        "via": via,
    }
    if link["type"] == "subprocess.CalledProcessError":
        said = error.stderr or error.output or ""
        link["output"] = os.fsdecode(said[-20_000:])
    return link


def _type(error: BaseException) -> str:
    kind = type(error)
    own = kind.__module__ in ("builtins", "__main__", "__mp_main__")
    return kind.__qualname__ if own else f"{kind.__module__}.{kind.__qualname__}"


def _watch_formatting(traceback: Any) -> None:
    """See each exception that `logging` or `traceback` puts into words."""
    real = traceback.TracebackException.__init__

    def __init__(self: Any, exc_type: Any, exc_value: Any, *args: Any, **kwargs: Any) -> None:
        real(self, exc_type, exc_value, *args, **kwargs)
        if kwargs.get("_seen") is None and get_ident() not in _describing:  # the outermost
            remember(exc_value)

    traceback.TracebackException.__init__ = __init__


def _importing(error: Any) -> bool:
    """Whether a library caught it while it was being imported, as of an optional dependency."""
    frame = error.__traceback__.tb_frame
    if not frame.f_code.co_filename.startswith(sys.prefix):
        return False
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
