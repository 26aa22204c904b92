"""Act on the interpreter's audit events, which no library can turn off. One hook serves all."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_actions: dict[str, list[Callable[..., None]]] = {}


def on(event: str, action: Callable[..., None]) -> None:
    """Call `action` with the arguments of each such event."""
    if not _actions:
        sys.addaudithook(_dispatch)
    _actions.setdefault(event, []).append(action)


def _dispatch(event: str, arguments: tuple[Any, ...], actions: Any = _actions) -> None:
    # `actions` is bound here, as events go on while the interpreter takes its modules apart.
    if event in actions:
        try:
            for action in actions[event]:
                action(*arguments)
        except Exception:  # it would surface in the repro, as the error of the audited call
            return
