"""Hand jobs to supervisors, and take back their evidence."""

from __future__ import annotations

import contextlib
import json
import pickle
import queue
import signal
import subprocess
import sys

from firstbad.children import Children
from firstbad.errors import MachineFault
from firstbad.evidence import Evidence
from firstbad.execution.job import Job

# The supervisor finds firstbad where we did, whatever the user's PYTHON* variables say.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from firstbad.execution.supervisor import main; main()"
)


class Supervisors:
    """One for each probe that runs at a time. They are reused, as a quick probe takes less time
    than starting one."""

    def __init__(self, children: Children) -> None:
        self._children = children
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        self._started = contextlib.ExitStack()

    def execute(self, job: Job) -> Evidence:
        job.logs.mkdir(parents=True, exist_ok=True)
        supervisor = self._take()
        assert supervisor.stdin and supervisor.stdout
        with contextlib.suppress(BrokenPipeError):
            supervisor.stdin.write(pickle.dumps(job))
            supervisor.stdin.flush()
        said = b""
        for line in supervisor.stdout:
            if line.startswith(b"{") and line.endswith(b"}\n"):
                self._idle.put(supervisor)
                return Evidence.from_dict(json.loads(line))
            said = line.strip() or said
        code = supervisor.wait()
        self._children.pause(0)
        from firstbad.execution.cleanup import kill_marked

        kill_marked(job.token)
        how = signal.strsignal(-code) if code < 0 else f"exit {code}"
        cause = said.decode(errors="replace") or how
        raise MachineFault(f"The probe's supervisor ended without evidence: {cause}.")

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._started.close()

    def _take(self) -> subprocess.Popen[bytes]:
        with contextlib.suppress(queue.Empty):
            return self._idle.get_nowait()
        argv = [sys.executable, "-I", "-S", "-c", _START, *filter(None, sys.path)]
        pipe = subprocess.PIPE
        starting = self._children.start(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
        return self._started.enter_context(starting)
