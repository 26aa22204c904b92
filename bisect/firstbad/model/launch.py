"""The line that starts a repro, both for a probe and for the commands in a report."""

from firstbad.model.repro import SHELLS, Launcher, Repro

LOOPBACK = "127.0.0.1"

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
