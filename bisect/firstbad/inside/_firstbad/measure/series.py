"""Note the numbers that go to wandb or through `Trainer`, and the time of each optimizer step."""

from __future__ import annotations

from contextlib import suppress

from .. import records
from ..hooks import after_import, wrap, wrap_on_import
from . import clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_NAMES, _MOST_VALUES = 2000, 5_000_000
"""Of each source: its names, and the values of all of them together."""

logged: dict[str, dict[str, list[float]]] = {"trainer": {}, "wandb": {}, "steps": {}}
cut: set[str] = set()
"""The names that have lost values, and "" if whole names were lost."""
_counts = dict.fromkeys(logged, 0)


def install() -> None:
    wrap_on_import("transformers.trainer_callback", "CallbackHandler.on_log", _log_of_trainer)
    wrap_on_import("wandb.sdk.wandb_run", "Run.log", _log_of_wandb)
    after_import("torch.optim.optimizer", _watch_optimizers)


def forget() -> None:
    for source in logged.values():
        source.clear()
    cut.clear()
    _counts.update(dict.fromkeys(logged, 0))


def _log_of_trainer(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    _note("trainer", kwargs.get("logs", args[-1]))
    return real(*args, **kwargs)


def _log_of_wandb(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    _note("wandb", args[1] if args[1:] else kwargs.get("data"))
    return real(*args, **kwargs)


def _watch_optimizers(optimizers: Any) -> None:
    from . import stepping

    since = [0.0]

    def create(real: Any, /, *args: Any, **kwargs: Any) -> None:
        real(*args, **kwargs)
        since[0] = clock.work()

    def stepped(optimizer: Any) -> None:
        before, since[0] = since[0], clock.work()
        _note("steps", {"step-time": since[0] - before})

    wrap(getattr(optimizers, "Optimizer", None), "__init__", create)
    stepping.around_steps(optimizers, lambda optimizer: None, stepped)


def _note(source: str, values: Any, prefix: str = "") -> None:
    records.rank()  # while its group is there
    named = logged[source]
    for key, value in values.items() if isinstance(values, dict) else ():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            _note(source, value, f"{name}.")
        elif hasattr(type(value), "__float__"):
            with suppress(Exception):  # an array, or a tensor with no data
                number = float(value.item() if hasattr(value, "item") else value)
                if _counts[source] < _MOST_VALUES and (name in named or len(named) < _MOST_NAMES):
                    named.setdefault(name, []).append(number)
                    _counts[source] += 1
                else:
                    cut.add(name if name in named else "")
