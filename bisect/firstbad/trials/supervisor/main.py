"""The process between firstbad and the ranks.

It reads each `Job` from its line to firstbad, runs it in a sandbox, and answers with its evidence.
When its input closes, which also happens if firstbad is killed, it ends every rank and exits.
"""

import signal
import sys
from typing import Any

from firstbad.trials.gpus.survey import survey
from firstbad.trials.supervisor import cleanup, line
from firstbad.trials.supervisor.job import ABILITIES, UNCONFINED, UNWANTED, Errand, Job
from firstbad.trials.supervisor.process import node
from firstbad.trials.supervisor.process.launch import STOP_SIGNALS, Abandoned, Unwanted
from firstbad.trials.supervisor.process.parents import end_all
from firstbad.trials.supervisor.run import run_errand, supervise
from firstbad.trials.supervisor.sandbox.box import abilities
from firstbad.trials.supervisor.sandbox.kernel import adopt_orphans, raise_loopback
from firstbad.trials.supervisor.setting.workplace import Unconfined


def main() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _abandon)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, every exit code would read as 0
    adopt_orphans()
    raise_loopback()
    try:
        while True:
            line.answer(_answer(line.next_request()))
    except EOFError:
        return
    except Abandoned:
        cleanup.kill_descendants(None)  # the signal may have come while that was being done
        sys.exit("it was stopped")
    except OSError as error:
        sys.exit(str(error))
    finally:
        end_all()


def _answer(request: Job | Errand | str) -> dict[str, Any]:
    if isinstance(request, str):
        return (abilities() if request == ABILITIES else survey()).to_dict()
    try:
        if isinstance(request, Errand):
            return run_errand(request)
        return node.run_here(request, supervise).to_dict()
    except Unconfined:
        return {UNCONFINED: True}
    except Unwanted:
        return {UNWANTED: True}


def _abandon(number: int, frame: object) -> None:
    raise Abandoned
