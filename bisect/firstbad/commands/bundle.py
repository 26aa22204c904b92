"""`report --bundle`: write a folder that shows both sides, and try it as a maintainer would."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import tomli_w

from firstbad.commands.inputs.text import typed_path
from firstbad.commands.options import Place
from firstbad.commands.report import Stored, read_stored
from firstbad.commands.wiring import Parts, wired
from firstbad.model.bundle import Bundle
from firstbad.model.errors import BadInput
from firstbad.model.listener import Listener
from firstbad.model.repro import File
from firstbad.model.text import one_line
from firstbad.oracles.printed import shows
from firstbad.reports import recipes
from firstbad.reports.answer import Bisected
from firstbad.reports.bundle import NOT_INSTALLED, SIDES, Contents, contents
from firstbad.reports.markup import code
from firstbad.trials.supervisor.variables import of_the_machine, passed_on

_TRIES = 3
"""For the bad side: a launcher may end the rank with the bug before that has printed it."""
_SECONDS_TO_INSTALL = 3600
_TAIL = 1 << 20


def bundle(
    repro: str | Path,
    out: str | Path,
    *,
    home: Place = None,
    cache: Place = None,
    index_url: str | None = None,
    listener: Listener | None = None,
) -> Bundle:
    """Write the latest answer to a folder in which `sh run.sh good|bad` needs only uv.

    Both sides are then run from a copy, without firstbad.
    """
    stored, listener = read_stored(repro, home, listener), listener or Listener()
    answer, path = stored.answer, typed_path(out).absolute()
    if not (isinstance(answer, Bisected) and {*SIDES} <= answer.sides.keys()):
        raise BadInput(f"A bundle needs a good side and a bad one. Run `firstbad why {repro}`.")
    if not next(place for place in (path, *path.parents) if place.exists()).is_dir():
        raise BadInput(f"--bundle: {out} is a file, or below one.")
    if path.exists() and any(path.iterdir()):
        raise BadInput(f"--bundle: {out} is not empty. Remove it, or name a new folder.")
    found = contents(answer, stored.context, stored.public, stored.redactor)
    for one in found.left_out:
        listener.notice(f"{one.name} is left out: {one.reason}.")
    options = {"home": home, "cache": cache, "index_url": index_url, "listener": listener}
    with wired("report", options) as parts:
        problem = _problem(parts, stored, answer, found)
    verified = not (problem or answer.measure)
    message = problem or "From a copy in an empty folder, good passed and bad showed the bug."
    if answer.measure and not problem:
        message = f"Both sides ran from a copy. Their {answer.measure.name} takes `firstbad diff`."
    if found.borrowed and not problem:
        message += " That was with the files that are left out."
    report = stored.markdown()
    found.add("README.md", f"{report}\n{_about(found, stored.redactor.text(message))}")
    _write(found.files.values(), path)
    own = tuple(name for name in found.files if name.startswith(("repro/", "wheels/")))
    return Bundle(path, verified, message, own, tuple(found.left_out), report)


def _problem(parts: Parts, stored: Stored, answer: Bisected, found: Contents) -> str | None:
    """Run both sides, and say what was not as it should be."""
    error = answer.sides["bad"].error or ""
    with tempfile.TemporaryDirectory(prefix="firstbad-bundle-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _write([*found.files.values(), *found.borrowed.values()], folder / "bundle")
        for side in SIDES:
            parts.ledger.listener.notice(f"Running `sh run.sh {side}` in a copy of the bundle.")
            must_fail = side == "bad" and not answer.measure
            for _ in range(_TRIES if must_fail else 1):
                status, output = _run(parts, stored, answer, folder, side)
                if is_right := shows(error, output, status) if must_fail else status == 0:
                    break
            last = one_line(" ".join(output.splitlines()[-4:])[-400:], 400)
            if status == NOT_INSTALLED:
                return f"The {side} side could not be installed: {last}"
            if not is_right:
                return f"`sh run.sh {side}` exited {status}{' without the bug' * must_fail}: {last}"
    return None


def _run(
    parts: Parts, stored: Stored, answer: Bisected, folder: Path, side: str
) -> tuple[int, str]:
    script, uv, tools = stored.context.script, parts.releases.uv, folder / "bin"
    if not tools.exists():
        tools.mkdir()
        (tools / "uv").symlink_to(uv.program)
        (folder / "uv.toml").write_text(tomli_w.dumps(uv.indexes.uv_settings()))
    wanted = f"=={recipes.minor_of(answer.sides[side])}.*"
    pythons = [os.path.dirname(one.path) for one in parts.resolver.pythons.choices(wanted, [])]
    variables = of_the_machine(os.environ) | uv.variables_for_a_script(folder / "uv.toml")
    variables |= {
        "HOME": os.path.expanduser("~"),
        "HF_HOME": str(folder / "hub"),
        "LANG": "C.UTF-8",
    }
    variables |= passed_on(script, os.environ)
    variables["PATH"] = os.pathsep.join([str(tools), *pythons, os.environ.get("PATH", os.defpath)])
    if answer.sides["bad"].device != "cuda":
        variables["VIRTUAL_GPUS"] = "1"
    seconds = _SECONDS_TO_INSTALL + script.timeout * len(script.launches())
    with tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        line = ["sh", str(folder / "bundle" / "run.sh"), side]
        with parts.children.start(line, cwd=folder, env=variables, **streams) as process:
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                status = -1
        log.seek(max(log.seek(0, os.SEEK_END) - _TAIL, 0))
        return status, log.read().decode(errors="replace")


def _about(found: Contents, message: str) -> str:
    lines = [
        "## This bundle",
        "`sh run.sh good` and `sh run.sh bad` need only uv. They install `good.txt` or `bad.txt`, "
        "and run a copy of `repro/`.",
        f"Checked by firstbad: {code(message, 600)}",
        "\n".join(f"- {code(one.name)} is left out: {one.reason}." for one in found.left_out),
    ]
    return "\n\n".join(filter(None, lines)) + "\n"


def _write(files: Iterable[File], folder: Path) -> None:
    (folder / "repro").mkdir(parents=True)
    for file in files:
        file.write_into(folder)
