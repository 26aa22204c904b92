"""Say what a machine's sandbox leaves open."""

from collections.abc import Iterator

from firstbad.model.sandbox import Abilities, Sandbox
from firstbad.trials.supervisor.sandbox import landlock


def shortcomings(allowed: Abilities) -> Iterator[str]:
    why = f" ({allowed.why_not})" if allowed.why_not else ""
    if allowed.sandbox is Sandbox.NONE:
        yield f"There are no user namespaces{why} and no Landlock."
        yield "Only the catalogue runs, unless you pass --no-sandbox."
        return
    if allowed.sandbox is Sandbox.READ_ONLY:
        yield f"There are no user namespaces{why}, so a probe that writes elsewhere is skipped."
        yield f"What stays open: {'; '.join(_open_under_landlock(allowed))}."
    elif not (allowed.watches or allowed.landlock >= landlock.WITH_SCOPES):
        yield "What stays open: signals to your processes."
    if not allowed.watches:
        yield "A probe's reads cannot be watched, so what an answer rests on is always run again."


def _open_under_landlock(allowed: Abilities) -> Iterator[str]:
    yield "the machine's network can reach a port that a probe listens on"
    yield "System V IPC"
    if allowed.watches:
        yield "your TCP, UDP and Unix sockets, but only to code that sets out to trick a filter"
        return
    has_tcp = allowed.landlock >= landlock.WITH_TCP
    yield "TCP to other machines' ports from 1024 on" if has_tcp else "TCP"
    yield "UDP, Unix sockets and /dev/shm"
    yield "the mode, owner and times of your files"
    if allowed.landlock < landlock.WITH_TRUNCATION:
        yield "emptying your files"
    if allowed.landlock < landlock.WITH_SCOPES:
        yield "signals to your processes"
