"""Record how each Python process of a probe ends, with no change to the script."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import signal
import sys

from .. import hooks, records
from . import caught, children, errors, exits, sandboxed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType
    from typing import Any

STACK_SIGNAL = getattr(signal, "SIGRTMAX", signal.SIGUSR2)
_LAUNCHERS = {"torchrun", "accelerate", "accelerate-launch", "deepspeed", "ds", "trl"}
_LAUNCHER_MODULES = {
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "accelerate.commands.accelerate_cli",
    "deepspeed.launcher.runner",
    "deepspeed.launcher.launch",
    "trl.cli",
}
_PID = os.getpid()
# A rank has only shells and launchers above it. One that execs is still that rank.
TOP = os.environ.get("FIRSTBAD_RANK_PID", str(_PID)) == str(_PID)
_WORLD = os.environ.get("WORLD_SIZE", "")
_HAS_PEERS = TOP and _WORLD.isdecimal() and int(_WORLD) > 1
_FAILED = records.failed_flag(os.getppid())
_STARTED_BY_US = os.environ.get("FIRSTBAD_SUPERVISOR") == str(os.getppid())
_origins: dict[str, str] = {}
_unseen = set(os.environ.get("FIRSTBAD_MODULES", "").split())


def install() -> None:
    launching = is_launcher()
    _begin(TOP, launching)
    os.register_at_fork(after_in_child=_begin_in_fork)
    hooks.on_event("sys.excepthook", _on_uncaught)
    hooks.on_event("exec", _on_exec)
    for part in (errors, exits, children, caught, sandboxed):
        part.install()
    for name in _unseen:
        hooks.when_found(name, _record_origin)
    exits.before_end.append(_record_unseen)
    hooks.after_import("huggingface_hub.constants", _ignore_saved_login)
    if launching and TOP:
        from . import launcher

        launcher.install()
    elif TOP:
        os.environ["FIRSTBAD_RANK_PID"] = str(_PID)
        if _HAS_PEERS:
            signal.signal(signal.SIGTERM, _on_sigterm)


def _begin(top: bool, launching: bool) -> None:
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or ""
    records.write(
        "start",
        top=top,
        rank=None if launching else int(rank) if rank.isdecimal() else 0,
        world=int(_WORLD) if _WORLD.isdecimal() else 1,
        parent=int(os.environ.get("FIRSTBAD_PARENT", 0)),
        words=[word[:300] for word in _words()[:50]],
        stdlib=os.path.dirname(os.__file__),
    )
    os.environ["FIRSTBAD_PARENT"] = str(os.getpid())
    try:
        stacks = os.open(records.path("stacks"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:  # a child that runs as another user, or has no descriptor left
        return
    faulthandler.enable(stacks)
    faulthandler.register(STACK_SIGNAL, stacks)


def begin_again() -> None:
    """Take this process, a warm start, for a rank that the supervisor has just started."""
    global _PID, _FAILED, _STARTED_BY_US
    _PID, _FAILED, _STARTED_BY_US = os.getpid(), records.failed_flag(os.getppid()), True
    os.environ.update(FIRSTBAD_PARENT="0", FIRSTBAD_RANK_PID=str(_PID))
    _begin(top=True, launching=False)


def _begin_in_fork() -> None:
    if records.Fork.is_ours:
        return
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _begin(top=False, launching=False)


def _words() -> list[str]:
    """Return what followed `python` on the line. Before Python 3.10, without a module's name."""
    return getattr(sys, "orig_argv", [])[1:] or getattr(sys, "argv", [""])


def is_launcher() -> bool:
    script, *arguments = getattr(sys, "argv", [""])
    if script != "-m":
        return os.path.basename(script) in _LAUNCHERS
    module = _words()[-len(arguments) - 1]
    return (module[2:] if module.startswith("-m") else module) in _LAUNCHER_MODULES


def _ignore_saved_login(constants: Any) -> None:
    """Older releases of huggingface_hub do not read this variable."""
    if "HF_TOKEN_PATH" in os.environ:
        constants.HF_TOKEN_PATH = os.path.expanduser(os.environ["HF_TOKEN_PATH"])


def _record_origin(spec: Any) -> None:
    records.write("import", module=spec.name, origin=spec.origin)
    _origins[spec.origin] = spec.name
    _unseen.discard(spec.name)


def _record_unseen() -> None:
    """Note what a finder ahead of ours has imported, as pytest's does its plugins."""
    for name in _unseen.intersection(sys.modules):
        records.write("import", module=name, origin=None)


def _on_exec(code: Any) -> None:
    if name := _origins.pop(code.co_filename, None):
        atexit.register(_check_imported, name)


def _check_imported(name: str) -> None:
    """A module whose code began to run, and that is not there, has failed to import."""
    if name not in sys.modules:
        records.write("unimported", module=name)


def _on_uncaught(hook: object, kind: object, error: BaseException, trace: TracebackType) -> None:
    # With Python code below the audit hook, this is an extension printing an error and going on.
    if sys._getframe(1).f_back is not None:
        return
    described = errors.describe(error.with_traceback(trace))
    records.write("exception", recovered=False, seen=errors.seen, **described)
    if os.getpid() == _PID and (_HAS_PEERS or _STARTED_BY_US):
        records.raise_flag(_FAILED)
        if records.SHORTCUTS:  # its end can no longer change the outcome
            atexit.register(gc.freeze)


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    # A launcher ends the other ranks the moment one fails, before they can show their own
    # errors. The supervisor ends them instead, after a grace.
    if records.flag_is_up(_FAILED) and not records.flag_is_up("stop"):
        return
    error = sys.exc_info()[1]
    if isinstance(error, Exception):
        records.write("exception", recovered=True, **errors.describe(error))
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
