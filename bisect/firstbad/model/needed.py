"""Tell which of a repro's files its runs needed, and of what kind each is."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum

from firstbad.model.evidence import Evidence
from firstbad.model.repro import Repro
from firstbad.model.secrets.scanner import is_for_logins

_CODE = re.compile(
    r"(?i)\.(pyi?|pyx|pxd|sh|bash|sbatch|slurm|c|cc|cpp|cuh?|h|hpp|rs|jinja2?|j2|toml|cfg|ini|conf)$"
    r"|(^|/)(makefile|dockerfile|py\.typed|(requirements|constraints)[\w.-]*\.(txt|in))$"
)
_A_CONFIG = re.compile(
    r"(?i)(?<![a-z])(conf|config(uration)?s?|settings|h?params|args|deepspeed|zero\d|fsdp)(?![a-z])"
)
_A_DATA_FOLDER = re.compile(r"(?i)(^|/)(data(sets?)?|corpus|samples|prompts)/")
_A_LIST = re.compile(r"\A(\s*(#.*|---)\n)*\s*[-\[]")
_ROWS = re.compile(
    r"(?i)\b(text|prompt|completion|messages|content|question|answer|chosen)\W{0,2}:"
)


class FileKind(StrEnum):
    CODE = "code"
    """Configs too."""
    LOGINS = "logins"
    DATA = "data"


def needed_files(repro: Repro, runs: Iterable[Evidence | None]) -> list[str]:
    """List those that a run opened or asked about. Unwatched, it may have needed any."""
    names = [file.name for file in repro.files if not os.path.isabs(file.name)]
    made = [run for run in runs if run]
    if not all(run.watched for run in made):
        return names
    used = {name for run in made for name in run.used}
    return [name for name in names if name in used or name == repro.filename]


def with_needed_folders(repro: Repro, runs: Iterable[Evidence | None]) -> Repro:
    """Leave out the empty folders that no run was seen to use."""
    used = {name for run in runs if run for name in run.used}
    return replace(repro, empty_folders=tuple(filter(used.__contains__, repro.empty_folders)))


def kind_of(name: str, text: str) -> FileKind:
    if is_for_logins(name, text):
        return FileKind.LOGINS
    return FileKind.DATA if _is_data(name, text) else FileKind.CODE


def _is_data(name: str, text: str) -> bool:
    """Whether a file is neither code nor a config. In doubt it is data, which is private."""
    if _CODE.search(name) or text.startswith("#!"):
        return False
    is_named_a_config = bool(_A_CONFIG.search(name))
    if name.endswith((".yaml", ".yml")):
        holds_rows = _A_DATA_FOLDER.search(name) or len(_ROWS.findall(text)) > 1
        return bool(_A_LIST.match(text[:10_000]) or (holds_rows and not is_named_a_config))
    if name.endswith(".txt"):
        return not _A_CONFIG.search(os.path.basename(name))
    return not (name.endswith(".json") and is_named_a_config and text.lstrip().startswith("{"))
