"""The shell commands that reproduce a stored answer with uv alone."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator

from firstbad.model.launch import in_environment, launch_line, starts_its_ranks
from firstbad.model.repro import Launcher, Repro
from firstbad.reports.answer import Bisected, Context, ShownProbe


def with_uv(answer: Bisected, context: Context, name: str) -> str:
    """Write them for the side `good` or `bad`, in a folder of that name, with the versions run."""
    script, side, repo = context.script, answer.sides[name], context.repo
    python = ".".join(str(side.python).split(".")[:2])
    pins = {package: f"{package}=={version}" for package, version in side.pins.items()}
    if repo:
        url = repo if "://" in repo else f"file://{repo}"
        pins[side.package] = f"{side.package}@git+{url.removeprefix('git+')}@{side.version}"
    install = ["uv", "pip", "install", "--python", f"{name}/.venv", "--no-deps"]
    if backend := context.machine.torch_backend:
        install.append(f"--torch-backend={backend}")
    line = shlex.join([*install, *pins.values()])
    tops = [script.filename, *(file.name.split("/")[0] for file in context.files)]
    launches = _launches(script, side, hangs=answer.sides["bad"].error == "Timeout")
    line = " \\\n  ".join(textwrap.wrap(line, 96, break_on_hyphens=False, break_long_words=False))
    return (
        f"uv venv --no-project --python {python} {name}/.venv\n{line}\n"
        f"cp -R {shlex.join(f'./{top}' for top in dict.fromkeys(tops))} {name}/\n"
        f"(cd {name} && {' && '.join(launches)})"
    )


def _launches(script: Repro, side: ShownProbe, hangs: bool) -> Iterator[str]:
    launcher, ranks = script.launcher, 1 if starts_its_ranks(script) else script.ranks
    if launcher is Launcher.DIRECT and ranks > 1 and "torch" in side.pins:
        launcher = Launcher.TORCHRUN
    program, *words = launch_line(script, launcher, script.filename, None)
    start = [f".venv/bin/{program}" if in_environment(program) else program, *words]
    if hangs:
        start = ["timeout", f"{script.timeout:g}", *start]
    offline = {"WANDB_MODE": "offline"} if "wandb" in side.pins else {}
    if variables := offline | dict(script.env):
        start = ["env", *map("=".join, variables.items()), *start]
    for arguments in script.launches():
        command = with_variables(shlex.join([*start, *arguments]), script.pass_env)
        if starts_its_ranks(script):
            command = f'PATH="$PWD/.venv/bin:$PATH" {command}'
        if launcher is Launcher.DIRECT and ranks > 1:
            place = f"WORLD_SIZE={ranks} MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
            each = f"env RANK=%rank% LOCAL_RANK=%rank% {place}"
            command = f"seq 0 {ranks - 1} | xargs -P {ranks} -I %rank% {each} {command}"
        yield command


def with_variables(line: str, names: Iterable[str]) -> str:
    """Let a shell fill in the variables that stand for secrets, which `shlex` has quoted."""
    for name in names:
        line = re.sub(rf"\${re.escape(name)}\b", f"""'"${name}"'""", line)
    return re.sub(r"""(?<!\S)''(?="\$)|(?<=\w")''(?!\S)""", "", line)
