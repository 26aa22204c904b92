"""Hand a job to a supervisor, and take back its evidence."""

from __future__ import annotations

import contextlib
import json
import pickle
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


def execute(job: Job, children: Children) -> Evidence:
    from firstbad.execution.cleanup import kill_marked
    from firstbad.execution.supervisor import EVIDENCE_FILE

    job.logs.mkdir(parents=True, exist_ok=True)
    argv = [sys.executable, "-I", "-S", "-c", _START, *filter(None, sys.path)]
    pipe = subprocess.PIPE
    with children.start(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as supervisor:
        assert supervisor.stdin and supervisor.stdout
        with contextlib.suppress(BrokenPipeError):
            supervisor.stdin.write(pickle.dumps(job))
            supervisor.stdin.flush()
        said = supervisor.stdout.read().decode(errors="replace").strip()
        code = supervisor.wait()
    if code:
        kill_marked(job.token)
        how = signal.strsignal(-code) if code < 0 else f"exit {code}"
        cause = said.splitlines()[-1] if said else how
        raise MachineFault(f"The probe's supervisor ended without evidence: {cause}.")
    return Evidence.from_dict(json.loads((job.logs / EVIDENCE_FILE).read_text()))
