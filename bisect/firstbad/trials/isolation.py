"""Notice a failure that may come of what firstbad keeps from a probe, and name the flag for it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from firstbad.model.evidence import Evidence
from firstbad.model.trial import Trial
from firstbad.trials.supervisor.setting.variables import is_hidden

_NO_WANDB = re.compile(r"api_key not configured|No API key configured|wandb.*CommError")
_READS = re.compile(r"""(?:environ(?:\.get)?|getenv)\s*[\[(]\s*["'](\w+)""")
_IN_HOME = re.compile(r"""/firstbad-\w+/home/([^\s'":,]+)""")
_ABSENT = re.compile(r"No such file|NotFound|not exist|[Uu]nable to find|No module named")
_MOST_NAMED = 3


def isolation_notes(trial: Trial, evidence: Evidence, caller: Mapping[str, str]) -> Iterator[str]:
    repro = trial.repro
    errors = "\n".join(c.error for rank in evidence.ranks if rank.failed for c in rank.chain)
    if not errors:
        return
    if _NO_WANDB.search(errors):
        yield 'firstbad hides your login to wandb. To use it, add --network --pass-env "WANDB_*".'
    own = (file.content.decode(errors="replace") for file in repro.files if _is_code(file.name))
    code = "\n".join([repro.code, *own])
    asked = [*re.findall(r"\b[A-Z][A-Z\d_]{2,}\b", errors), *_READS.findall(code)]
    hidden = [name for name in dict.fromkeys(asked) if name in caller and is_hidden(name, trial)]
    for name in hidden[:_MOST_NAMED]:
        yield f"firstbad hides your ${name}. If {repro.name} needs it, add --pass-env {name}."
    if _ABSENT.search(errors):
        yield from _of_files(trial, errors, Path(caller.get("HOME", "/")))


def _of_files(trial: Trial, errors: str, home: Path) -> Iterator[str]:
    for name in _IN_HOME.findall(errors)[:1]:
        if os.path.exists(home / name):
            yield f"A probe's home lacks ~/{name}. For yours, add --pass-env HOME."
    repro = trial.repro
    taken = {repro.filename, *(file.name.split("/")[0] for file in repro.files)}
    quoted = re.findall(r"""['"](?:\./)?([\w.-][^'"\n]{0,200})['"]""", errors)
    modules = [name.partition(".")[0] for name in re.findall(r"No module named '(.*?)'", errors)]
    for name in dict.fromkeys([*quoted, *modules, *(f"{module}.py" for module in modules)]):
        top = name.split("/")[0]
        is_left_out = top not in (*taken, ".", "..")
        if is_left_out and repro.folder and os.path.exists(Path(repro.folder, name)):
            yield f"A probe has copies of some files only, and {top} is none. Add --files {top}."
            return


def _is_code(name: str) -> bool:
    return name.endswith(".py") and not name.startswith("/")
