"""Record how each rank ends, with no change to the script."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import signal
import sys

from . import imports, records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, NoReturn

STACK_SIGNAL = getattr(signal, "SIGRTMAX", signal.SIGUSR2)
_LAUNCHERS = {"torchrun", "accelerate", "accelerate-launch", "deepspeed"}
_LAUNCHER_MODULES = {
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "accelerate.commands.accelerate_cli",
}
_PID = os.getpid()


def install() -> None:
    # A rank's own children (data loaders, wandb's service) are not ranks. One that execs still is.
    if os.environ.get("FIRSTBAD_RANK_PID", str(_PID)) != str(_PID):
        return
    launching = _is_launcher()
    records.write(
        "start",
        rank=None if launching else int(os.environ.get("RANK") or 0),
        stdlib=os.path.dirname(os.__file__),
    )
    stacks = os.open(records.path("stacks"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.enable(stacks)
    faulthandler.register(STACK_SIGNAL, stacks)
    # Unlike sys.excepthook, an audit hook cannot be replaced by a library.
    sys.addaudithook(_on_event)
    for name in os.environ.get("FIRSTBAD_MODULES", "").split():
        imports.when_found(name, _record_origin)
    if launching:
        from . import launcher

        launcher.install()
        return
    os.environ["FIRSTBAD_RANK_PID"] = str(_PID)
    _watch_exit()
    if int(os.environ.get("WORLD_SIZE") or 1) > 1:
        signal.signal(signal.SIGTERM, _on_sigterm)
        os.register_at_fork(after_in_child=_restore_sigterm)


def record_exception(error: BaseException, recovered: bool = False) -> None:
    if os.getpid() != _PID:
        return
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else kind.__module__ + "."
    try:
        import traceback

        frames = _frames(traceback.walk_tb(error.__traceback__))
        text = "".join(traceback.format_exception(kind, error, error.__traceback__))
        message = str(error)
    except Exception:  # no memory left, or a broken __str__: the type is still evidence
        frames, text, message = [], "", ""
    records.write(
        "exception",
        type=module + kind.__qualname__,
        message=_shorten(message, 10_000),
        frames=frames,
        traceback=_shorten(text, 100_000),
        recovered=recovered,
    )


def _is_launcher() -> bool:
    if os.path.basename(getattr(sys, "argv", [""])[0]) in _LAUNCHERS:
        return True
    return not _LAUNCHER_MODULES.isdisjoint(getattr(sys, "orig_argv", ())[1:4])


def _record_origin(spec: Any) -> None:
    records.write("import", module=spec.name, origin=spec.origin)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    # With Python code still on the stack, this is an extension printing an error and going on.
    if event == "sys.excepthook" and sys._getframe().f_back is None and os.getpid() == _PID:
        record_exception(arguments[2].with_traceback(arguments[3]))
        records.raise_flag("failed")
        if records.SHORTCUTS:  # its end can no longer change the outcome
            atexit.register(gc.freeze)


def _watch_exit() -> None:
    """Tell one `sys.exit(1)` from another by where it was called."""
    real_exit = sys.exit

    def exit(status: Any = None) -> NoReturn:
        if status and os.getpid() == _PID:
            import traceback

            frames = _frames(reversed(list(traceback.walk_stack(sys._getframe(1)))))
            said = "" if isinstance(status, int) else _shorten(str(status), 10_000)
            records.write("exit", frames=frames, said=said)
        real_exit(status)

    sys.exit = exit


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    # A launcher ends the other ranks the moment one fails, before they can show their own
    # errors. The supervisor ends them instead, after a grace.
    if records.flag_is_up("failed") and not records.flag_is_up("stop"):
        return
    error = sys.exc_info()[1]
    if isinstance(error, Exception):
        record_exception(error, recovered=True)
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _restore_sigterm() -> None:
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _frames(walk: Any) -> list[tuple[str, int, str, str]]:
    import linecache

    frames = []
    for frame, line in walk:
        code = frame.f_code
        text = linecache.getline(code.co_filename, line or 0).strip()[:300]
        name = getattr(code, "co_qualname", code.co_name)
        frames.append((code.co_filename, line or 0, name, text))
    return frames if len(frames) <= 400 else frames[:200] + frames[-200:]


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"
