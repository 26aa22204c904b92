"""The processes that one launch starts."""

import contextlib
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from firstbad.model.launching.launch import LOOPBACK, in_environment, launch_line, starts_its_ranks
from firstbad.model.repro import Launcher
from firstbad.trials.supervisor.job import Job
from firstbad.trials.supervisor.process import capacity
from firstbad.trials.supervisor.process.parents import script_arguments
from firstbad.trials.supervisor.setting.variables import rank_variables


@dataclass(frozen=True)
class Command:
    rank: int | None
    """None for a launcher."""
    argv: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)


@contextlib.contextmanager
def free_port() -> Iterator[int]:
    """Find a port. On Linux it stays reserved by a socket that lets the rendezvous bind too."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, 0))
        port = reservation.getsockname()[1]
        if sys.platform != "linux":
            reservation.close()
        yield port


def forks(job: Job, arguments: tuple[str, ...], port: int) -> list[Command]:
    """Return for each warm rank its script's arguments, and the variables that are new."""
    variables = {"FIRSTBAD_PROBE": job.token}
    if job.repro.ranks > 1 or job.repro.launcher is not Launcher.DIRECT:
        variables |= {"MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "False"}
    words = (*(script_arguments(job.repro) or ()), *arguments)
    return [Command(rank, words, variables) for rank in range(job.repro.ranks)]


def commands(job: Job, arguments: tuple[str, ...], work: Path, port: int) -> list[Command]:
    repro, python = job.repro, job.interpreter.python
    launcher = repro.launcher
    stands_in = launcher is Launcher.DIRECT and repro.ranks > 1 and not repro.command
    if job.trial.plain and stands_in and python.with_name("torchrun").exists():
        launcher = Launcher.TORCHRUN
    if launcher is Launcher.ACCELERATE and job.trial.gpu and not job.gpus.aliases and repro.gpu_ids:
        # Ray has assigned the GPUs, and a config's gpu_ids would name others.
        repro = replace(repro, launcher_args=(*repro.launcher_args, "--gpu_ids", "all"))
    program, *words = launch_line(repro, launcher, str(work / repro.filename), port)
    if not in_environment(program):
        # Whatever Python processes it starts are the ranks.
        found = str(work / program) if "/" in program else program
        return [Command(None, (found, *words, *arguments))]
    # Never from the machine's PATH, where it would belong to another Python.
    argv = (str(python if program == "python" else python.with_name(program)), *words, *arguments)
    if launcher is not Launcher.DIRECT and job.interpreter.is_linked:
        argv = (str(python), *argv)  # its first line names the environment behind the link
    if launcher is not Launcher.DIRECT or starts_its_ranks(repro):
        return [Command(None, argv)]
    if repro.ranks == 1:
        return [Command(0, argv)]
    return [Command(n, argv, rank_variables(n, repro.ranks, port)) for n in range(repro.ranks)]


def compiler(job: Job) -> Command | None:
    """Return the process that compiles ahead of the ranks, where it has a core to do so on."""
    trial = job.trial
    if trial.plain or trial.afresh or not job.interpreter.bytecode or capacity.cores() < 2:
        return None
    start = "from _firstbad.shortcuts.ahead import main; main()"
    python, site = job.interpreter.python, job.interpreter.site
    return Command(None, (str(python), "-S", "-c", start, str(site)))
