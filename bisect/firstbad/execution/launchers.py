"""The processes that one launch starts."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from firstbad.execution import capacity
from firstbad.execution.job import Job
from firstbad.execution.variables import LOOPBACK, rank_variables
from firstbad.repro.model import SHELLS, Launcher

# Without one of these, `accelerate launch` starts a single process on a machine without GPUs.
_ACCELERATE_MODES = (
    "multi_gpu",
    "use_fsdp",
    "use_deepspeed",
    "use_megatron_lm",
    "config_file",
    "cpu",
)


@dataclass(frozen=True)
class Command:
    rank: int | None
    """None for a launcher."""
    argv: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)


def commands(job: Job, arguments: tuple[str, ...], work: Path, port: int) -> list[Command]:
    repro, python = job.repro, job.interpreter.python
    launcher = repro.launcher
    stands_in = launcher is Launcher.DIRECT and repro.ranks > 1 and not repro.command
    if job.plain and stands_in and python.with_name("torchrun").exists():
        launcher = Launcher.TORCHRUN
    if launcher is not Launcher.DIRECT:
        program = str(python.with_name(launcher.value))
        flags = launcher_arguments(launcher, repro.launcher_args, repro.ranks, port)
        script = repro.command or (str(work / repro.filename),)
        return [Command(None, (program, *flags, *script, *arguments))]
    program, *words = repro.command or ("python", str(work / repro.filename))
    if program in SHELLS or "/" in program:
        # Whatever Python processes it starts are the ranks.
        found = str(work / program) if "/" in program else program
        return [Command(None, (found, *words, *arguments))]
    # Never from the machine's PATH, where it would belong to another Python.
    argv = (str(python if program == "python" else python.with_name(program)), *words, *arguments)
    if repro.ranks == 1:
        return [Command(0, argv)]
    return [Command(n, argv, rank_variables(n, repro.ranks, port)) for n in range(repro.ranks)]


def compiler(job: Job) -> Command | None:
    """The process that compiles ahead of the ranks, where it has a core to do so on."""
    if job.plain or not job.interpreter.bytecode or capacity.cores() < 2:
        return None
    start = "from _firstbad.ahead import main; main()"
    return Command(
        None, (str(job.interpreter.python), "-S", "-c", start, str(job.interpreter.site))
    )


def launcher_arguments(
    launcher: Launcher, theirs: tuple[str, ...], ranks: int, port: int | None
) -> tuple[str, ...]:
    """What stands between the launcher and the script. Ours come last, so they win."""
    if launcher is Launcher.ACCELERATE:
        named = {word.lstrip("-").replace("-", "_").partition("=")[0] for word in theirs}
        mode = ("--multi_gpu",) if ranks > 1 and named.isdisjoint(_ACCELERATE_MODES) else ()
        place = ("--main_process_ip", LOOPBACK, "--main_process_port", str(port)) if port else ()
        count = ("--num_processes", str(ranks), "--num_machines", "1")
        return ("launch", *theirs, *mode, *count, *place)
    # --standalone would pick a rendezvous of its own, under the machine's public name.
    kept = (word for word in theirs if word != "--standalone")
    place = ("--master_addr", LOOPBACK, "--master_port", str(port)) if port else ()
    return (*kept, "--nnodes", "1", "--nproc_per_node", str(ranks), *place)
