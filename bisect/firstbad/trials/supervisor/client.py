"""Hand jobs to supervisors, and take back their evidence."""

import contextlib
import json
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from firstbad.environments.children import Children
from firstbad.environments.hub.hub import Hub
from firstbad.environments.hub.messages import Reply, Request
from firstbad.model.errors import MachineFault
from firstbad.trials.supervisor.cleanup import kill_marked
from firstbad.trials.supervisor.job import NOTICE, QUESTION, REPLY, SHOWN, Errand, Job, Show, Shown

_START = (sys.executable, "-I", "-S", str(Path(__file__).with_name("boot.py")))


class Supervisor:
    """One such process, seen from firstbad's side. It ends when the stack that holds it closes."""

    def __init__(
        self,
        children: Children,
        stack: contextlib.ExitStack,
        prefix: Sequence[str] = (),
        errors: int = subprocess.STDOUT,
    ) -> None:
        self._children = children
        self.said = ""
        """The last line of its output that was no reply."""
        pipe = subprocess.PIPE
        stack.enter_context(contextlib.suppress(BrokenPipeError))
        self.process = stack.enter_context(
            children.start([*prefix, *_START], stdin=pipe, stdout=pipe, stderr=errors)
        )
        self.send(([*filter(None, sys.path)], "firstbad.trials.supervisor.main"))

    def send(self, request: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(pickle.dumps(request))
            self.process.stdin.flush()

    def reply(
        self,
        answer: Callable[[Request], Reply],
        show: Show | None,
        notice: Callable[[str], None] = lambda message: None,
    ) -> Any:
        """Answer its questions until it replies. Returns None if it ended without that."""
        while (message := self._message()) and message.keys() & {QUESTION, NOTICE, SHOWN}:
            if NOTICE in message:
                notice(message[NOTICE])
            elif show and SHOWN in message:
                show(Shown.from_dict(message[SHOWN]))
            else:
                self.send(answer(Request.from_dict(message[QUESTION])))
        return message

    def _message(self) -> Any:
        assert self.process.stdout
        pieces = []
        for line in (line.decode(errors="replace").strip() for line in self.process.stdout):
            # A prefix may print lines of its own, and label ours.
            _, ours, piece = line.partition(REPLY)
            if not ours:
                self.said = line or self.said
            elif piece != "|":
                pieces.append(piece[:-1])
            else:
                with contextlib.suppress(ValueError):
                    return json.loads("".join(pieces))
                self.said = "its answer came garbled"
                break
        return None

    def finish(self) -> str | None:
        """Let it end, and say how if that was not well."""
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        code = self.process.wait()
        self._children.pause(0)
        if code < 0:
            return signal.strsignal(-code)
        return f"exit {code}" if code else None


class Supervisors:
    """A pool of supervisors. They are reused: a quick probe takes less time than starting one."""

    def __init__(self, children: Children, hub: Hub) -> None:
        self._children, self._hub = children, hub
        self._idle: list[Supervisor] = []
        self._parents: dict[Supervisor, str] = {}
        """The kin of each one's latest warm job, whose parents it may have kept."""
        self._lock = threading.Lock()
        self._started = contextlib.ExitStack()

    def warm_up(self) -> None:
        """Have one start now, while its first environment is built."""
        self._give_back(self._take(None))

    def execute(self, job: Job | Errand | str, show: Show | None = None) -> Any:
        """Run a job, and return what came of it as JSON has it."""
        supervisor = self._take(job.kin if isinstance(job, Job) and job.warm else None)
        supervisor.send(job)
        if reply := supervisor.reply(self.answering(job), show):
            self._give_back(supervisor)
            return reply
        if not isinstance(job, str):
            kill_marked(job.token)
        how = supervisor.finish()
        raise MachineFault(f"A probe's supervisor left no evidence: {supervisor.said or how}.")

    def answering(self, job: Job | Errand | str) -> Callable[[Request], Reply]:
        """Return what answers its questions about the Hub."""
        if not (isinstance(job, Job) and (job.repro.miniature or job.repro.room)):
            return self._hub.answer
        from firstbad.trials.supervisor.desk import Desk

        return Desk(self._hub, job, self.execute).answer

    def close(self) -> None:
        self._started.close()

    def _take(self, kin: str | None) -> Supervisor:
        """Prefer the one that has a job's parents, and for other jobs one that has none."""
        with self._lock:
            fitting = [one for one in self._idle if self._parents.get(one) == kin]
            if self._idle:
                self._idle.remove(supervisor := (fitting or self._idle)[-1])
            else:
                supervisor = Supervisor(self._children, self._started)
            if kin:
                self._parents[supervisor] = kin
        return supervisor

    def _give_back(self, supervisor: Supervisor) -> None:
        with self._lock:
            self._idle.append(supervisor)
