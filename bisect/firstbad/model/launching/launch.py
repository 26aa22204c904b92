"""The line that starts a repro, both for a probe and for the commands in a report."""

import os
import re
from collections.abc import Sequence

from firstbad.model.repro import SHELLS, Launcher, Repro

LOOPBACK = "127.0.0.1"

LAUNCHERS = {
    "torchrun": "torchrun",
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torch.distributed.launch",
    "accelerate-launch": "accelerate",
    "accelerate.commands.launch": "accelerate",
    "accelerate": "accelerate",
    "accelerate.commands.accelerate_cli": "accelerate",
    "deepspeed": "deepspeed",
    "ds": "deepspeed",
    "deepspeed.launcher.runner": "deepspeed",
    "trl": "trl",
    "trl.cli": "trl",
}
"""Each launcher's name, by its programs and modules. `inside/_firstbad/capture/` has them too."""

# Without one of these, `accelerate launch` starts a single process on a machine without GPUs.
_ACCELERATE_MODES = (
    "multi_gpu", "use_fsdp", "use_deepspeed", "use_megatron_lm", "config_file", "cpu",
)  # fmt: skip


def launch_line(repro: Repro, launcher: Launcher, script: str, port: int | None) -> tuple[str, ...]:
    """Return the program, by its bare name, and all that comes before the repro's arguments."""
    words = repro.command or ("python", script)
    if launcher is Launcher.DIRECT:
        return words
    flags = launcher_arguments(launcher, repro.launcher_args, repro.ranks, port)
    return (launcher.value, *flags, *(words[1:] if words[0] == "python" else words))


def module_in(words: Sequence[str]) -> tuple[list[str], str, Sequence[str]]:
    """Split `python -u -m a.b c` into Python's own flags, the module and its arguments."""
    at = 1
    while words and re.fullmatch(r"python[\d.]*", os.path.basename(words[0])) and at < len(words):
        if found := re.fullmatch(r"-([a-bd-ln-zA-VYZ]*)m(.*)", words[at]):
            flags = [*words[1:at], *([f"-{found[1]}"] if found[1] else [])]
            module, *rest = [found[2], *words[at + 1 :]] if found[2] else words[at + 1 :] or [""]
            return flags, module, rest
        if not words[at].startswith("-") or words[at] == "-c":
            break
        at += 2 if words[at] in ("-W", "-X") else 1
    return [], "", ()


def launcher_in(words: Sequence[str]) -> tuple[str, Sequence[str]] | None:
    """Name the launcher that a command starts, and return its arguments."""
    _, program, rest = module_in(words)
    if not program and words:
        program, rest = os.path.basename(words[0]), words[1:]
    if program in ("accelerate", "accelerate.commands.accelerate_cli"):
        return ("accelerate", rest[1:]) if [*rest[:1]] == ["launch"] else None
    return (LAUNCHERS[program], rest) if program in LAUNCHERS else None


def starts_its_ranks(repro: Repro) -> bool:
    """Whether its command is run once, as it stands, and each Python that it starts is a rank."""
    if repro.launcher is not Launcher.DIRECT or not repro.command:
        return False
    return not in_environment(repro.command[0]) or bool(launcher_in(repro.command))


def dropped_note(flags: Sequence[str]) -> str:
    return (
        f"The launcher does not get {', '.join(flags)}: firstbad runs every rank on one machine, "
        "on loopback, a free port and the GPUs that it has reserved."
    )


def in_environment(program: str) -> bool:
    """Whether a program is one of the probed environment's, and not a shell or a user's file."""
    return program not in SHELLS and "/" not in program


def launcher_arguments(
    launcher: Launcher, theirs: tuple[str, ...], ranks: int, port: int | None
) -> tuple[str, ...]:
    """Return the launcher's own arguments. Ours come last, so they win."""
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
