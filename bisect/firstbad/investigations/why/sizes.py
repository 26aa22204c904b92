"""Choose the size at which `why` runs a program: real, in miniature, or somewhat larger again."""

import ast
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from firstbad.environments.hub.messages import Repo, Request
from firstbad.investigations.core.session import Session
from firstbad.model.basics.syntax import parsed
from firstbad.model.basics.text import counted, one_line
from firstbad.model.errors import StartAgain
from firstbad.model.measure import spelled
from firstbad.model.miniature import FEW_RANKS, in_miniature, is_weights, texts_of, with_all_ranks
from firstbad.model.probe import Outcome, Probe
from firstbad.model.repro import Repro
from firstbad.model.stand_ins import NONE_MADE, Kind
from firstbad.trials.supervisor.process import capacity

_MORE_STEPS = 10
"""Times as many."""
_BYTES_OF_A_RANK = 700e6
"""With torch and transformers imported."""
_LOADS = re.compile(r"from_pretrained|load_dataset|load_from_disk|\bpipeline\(|\btrl \w+ -")
_TRAINS = re.compile(r"Trainer|backward\(|\boptim|\btrl \w+ -")
_OF_THE_HUB = r"[\w.-]+/[\w.-]+"
_MAY_SAVE = re.compile(r"save|\.train\(|download\(")
_CONDITIONS = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.comprehension)
_NOT_THERE = re.compile(
    r"HFValidationError|Repo id must|Incorrect path_or_model_id|Can't (load|find) .*'|FileNotFound"
)
_OF_THE_RANKS = re.compile(
    r"(?i)world.?size|mesh|num_processes|\branks?\b|device ordinal|[td]p_size"
)


class Resized(StartAgain):
    """The first run shows that the program has to run at another size."""

    def __init__(self, repro: Repro, said: str) -> None:
        self.repro, self.said = repro, said


def at_first(session: Session) -> Session:
    """Keep from a program what would not fit. Raises Resized where that is plain without a run."""
    if not _may_turn(session):
        return session
    repro, texts = session.repro, texts_of(session.repro)
    if not any(map(_LOADS.search, texts.values())):
        return session
    room = _room(session, trains=any(map(_TRAINS.search, texts.values())))
    for why in _misfits(session, "\n".join(_without_code(texts)), room):
        raise _turn(repro, why)
    return session.fresh(replace(repro, room=room))


def check(session: Session, probe: Probe) -> None:
    """Raise Resized if a first run could not get to the fault at this size."""
    repro = session.repro
    if probe.outcome is Outcome.PASS or (probe.outcome is Outcome.FAIL and repro.expect):
        return
    if _may_turn(session) and (why := _out_of_reach(repro, probe)):
        raise _turn(repro, why)
    is_own = probe.outcome is not Outcome.SKIP and probe.witness
    if is_own and _can_have_all_ranks(repro) and _OF_THE_RANKS.search(probe.error or ""):
        said = f"It fails on {repro.ranks} ranks, so it gets its {repro.full_ranks}."
        raise Resized(with_all_ranks(repro), said)


def lacks_one(probe: Probe) -> bool:
    """Whether it is a skip for want of a miniature, which no other set-up will mend."""
    return probe.outcome is Outcome.SKIP and NONE_MADE in (probe.error or "")


def could_not_make(probe: Probe) -> bool:
    """Whether another release might make the one that it lacked."""
    return lacks_one(probe) and "--architecture" not in (probe.error or "")


def larger(repro: Repro, probe: Probe) -> Iterator[tuple[str, Repro]]:
    """List what a miniature may lack for the fault to show, where it had less than the original."""
    if any(one.kind is Kind.STEPS for one in probe.stand_ins):
        steps = _MORE_STEPS * repro.miniature_steps
        yield f"in {steps} steps", replace(repro, miniature_steps=steps, timeout=3 * repro.timeout)
    if _can_have_all_ranks(repro):
        yield f"on {repro.full_ranks} ranks", with_all_ranks(repro)


def _can_have_all_ranks(repro: Repro) -> bool:
    return 0 < repro.full_ranks * _BYTES_OF_A_RANK < capacity.free_memory()


def turned(name: str, why: str) -> str:
    said = f"{name} runs in miniature, since {one_line(why, 400).rstrip('.')}."
    return f"{said} --no-miniature keeps to the real thing."


def _may_turn(session: Session) -> bool:
    return session.repro.miniature is None and session.runner.settings.allow_miniatures


def _turn(repro: Repro, why: str) -> Resized:
    return Resized(in_miniature(repro), turned(repro.name, why))


def _room(session: Session, trains: bool) -> float:
    """Say how large a model's files may be. On the CPU, every rank starts with a whole copy."""
    settings = session.runner.settings
    settings.cache.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(settings.cache).free
    if _is_elsewhere(session):
        return disk
    # Half precision may be loaded as float32, and training adds gradients and two moments.
    return min(disk, capacity.free_memory() / (session.repro.ranks * (4 if trains else 2)))


def _is_elsewhere(session: Session) -> bool:
    """Whether the model is not in this machine's memory."""
    runner = session.runner
    return bool(runner.settings.exec_prefix or runner.gpus(session.repro, True)[0].kind)


def _without_code(texts: Mapping[str, str]) -> Iterator[str]:
    for name, text in texts.items():
        yield from re.findall(r"""["'][\w~./-]+["']""", text) if name.endswith(".py") else [text]


def _misfits(session: Session, text: str, room: float) -> Iterator[str]:
    repro = session.repro
    for word in dict.fromkeys(re.findall(r"[\w~./-]{1,300}", text)):
        folder = Path(repro.folder, os.path.expanduser(word))
        if os.path.isfile(folder / "config.json"):
            files = [one for one in folder.iterdir() if is_weights(one.name) and one.is_file()]
            by_format = (
                [one for one in files if one.suffix == end] for end in {f.suffix for f in files}
            )
            if (
                size := max((sum(f.stat().st_size for f in some) for some in by_format), default=0)
            ) > room:
                yield f"{word} takes {spelled(size, 'bytes')}, which this machine has no room for"
    if repro.ranks <= FEW_RANKS or repro.keeps_ranks:
        return
    if repro.ranks * _BYTES_OF_A_RANK > capacity.free_memory() and not _is_elsewhere(session):
        yield f"this machine has no room for {counted(repro.ranks, 'rank')}"
    # To start so many ranks takes long, and would only show the same.
    by_flag = re.findall(rf"--model_name(?:_or_path)?[ =]+[\"']?({_OF_THE_HUB})(?![\w./-])", text)
    scripts = (code for name, code in texts_of(repro).items() if name.endswith(".py"))
    for name in dict.fromkeys([*by_flag, *(one for code in scripts for one in _loaded_by(code))]):
        is_local = os.path.exists(os.path.join(repro.folder, name.partition("/")[0]))
        asked = Request("HEAD", Repo("model", name).file("main", "config.json"))
        if not is_local and (why := session.runner.hub.answer(asked).why):
            yield f"{name} cannot be had from the Hub: {why}"


def _loaded_by(code: str) -> Iterator[str]:
    """Name the Hub's models that a script loads at its top level, under no condition."""
    named: dict[str, object] = {}
    for statement in parsed(code).body:
        is_plain = isinstance(statement, ast.Assign | ast.Expr)
        nodes = [*ast.walk(statement)]
        is_sure = is_plain and not any(isinstance(node, _CONDITIONS) for node in nodes)
        for node in nodes:
            match node:
                case ast.Call(ast.Attribute(attr="from_pretrained"), [first, *_]) if is_sure:
                    name = getattr(first, "value", None) or named.get(getattr(first, "id", ""))
                    if isinstance(name, str) and re.fullmatch(_OF_THE_HUB, name):
                        yield name
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                value = statement.value if isinstance(statement, ast.Assign) else None
                named[node.id] = value.value if isinstance(value, ast.Constant) else None
        if _MAY_SAVE.search(ast.unparse(statement)):
            return  # a later name may be that of a folder which it has written


def _out_of_reach(repro: Repro, probe: Probe) -> str:
    """Say what a run could not have, or had no room or time for."""
    run, error = probe.evidence, probe.error or ""
    if not (probe.locked and probe.locked.versions.keys() & {"transformers", "datasets"}):
        return ""
    if not run or run.is_unfinished:
        why = "it takes too long here" if run else "it runs out of memory"
        return why if repro.room else ""
    frames = probe.witness.path if probe.witness else ()
    is_loading = any(_LOADS.search(frame.function) for frame in frames)
    if run.is_denied and (is_loading or "cannot be had from the Hub" in error):
        return error.removeprefix("Skip: ")
    # A relative path that is missing may be one that the release failed to write.
    is_foreign = repro.expect or re.search(r"""['" ]/\w""", error)
    if is_loading and is_foreign and _NOT_THERE.search(error):
        return f"what it loads is not here: {error}"
    return ""
