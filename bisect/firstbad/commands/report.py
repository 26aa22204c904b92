"""`report`: the report of a repro's latest answer."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from firstbad.commands.inputs.catalog import locate
from firstbad.commands.inputs.lines.names import goes_by
from firstbad.commands.inputs.settings import home_folder
from firstbad.commands.inputs.text import MAX_SCRIPT_BYTES, read_text
from firstbad.commands.options import Place
from firstbad.model.basics.digests import digest
from firstbad.model.errors import BadInput, did_you_mean
from firstbad.model.listener import Listener
from firstbad.model.packages.candidate import short
from firstbad.model.secrets.given import given_to, without_secrets
from firstbad.reports import html, upstream
from firstbad.reports.answer import Bisected, Context, Swept, read_answer
from firstbad.reports.comparisons import Diffed, Qualified
from firstbad.reports.redact import Redactor, public_context
from firstbad.trials.store import Answered, Store

_COMPARISONS: dict[str, type[Qualified | Diffed]] = {"qualify": Qualified, "diff": Diffed}
_MOST_NAMED = 10


def report(
    repro: str | Path,
    format: Literal["md", "html"] = "md",
    *,
    home: Place = None,
    listener: Listener | None = None,
    bundle: Place = None,
    cache: Place = None,
    index_url: str | None = None,
    network: bool = False,
    writable: Place | Sequence[str | Path] = None,
    no_sandbox: bool = False,
) -> str:
    """Write a repro's latest answer as Markdown or one HTML page.

    It runs nothing, unless it is also to write and check a `bundle`, as `firstbad.bundle` does.
    """
    if format not in ("md", "html"):
        raise BadInput(f"--format must be md or html, not {format!r}.")
    if bundle:
        from firstbad.commands.bundle import bundle as write

        made = write(
            repro,
            bundle,
            home=home,
            cache=cache,
            index_url=index_url,
            listener=listener,
            network=network,
            writable=writable,
            no_sandbox=no_sandbox,
        )
        (listener or Listener()).notice(made.message)
    folder = home_folder(home)
    answers = _answers(repro, folder)
    if not bundle and (comparison := _comparison(answers, folder, listener or Listener())):
        answer, context = comparison
        return answer.report(format, _redactor(context, folder))
    stored = _stored(repro, answers, folder, None if bundle else listener)
    if format == "html":
        return html.answer_page(stored.redactor.everything(stored.answer), stored.public)
    return stored.markdown()


@dataclass(frozen=True)
class Stored:
    answer: Bisected | Swept
    context: Context
    public: Context
    """As others may see it."""
    redactor: Redactor

    def markdown(self) -> str:
        return upstream.markdown(self.redactor.everything(self.answer), self.public, self._again)

    def _again(self, answer: Bisected) -> list[str]:
        from firstbad.commands.inputs.lines import unparse  # slow to import, and rarely needed

        lines = [unparse.bisect_line(self.public, bool(answer.fix_status))]
        if answer.measure and not self.public.repo:
            ends = (answer.sides[name].version for name in ("good", "bad"))
            lines.append(unparse.diff_line(self.public, *ends))
        return lines


def read_stored(repro: str | Path, home: Place, listener: Listener | None) -> Stored:
    """Read the latest answer of a search."""
    folder = home_folder(home)
    return _stored(repro, _answers(repro, folder), folder, listener)


def _stored(
    repro: str | Path, answers: Sequence[dict[str, Any]], folder: Path, listener: Listener | None
) -> Stored:
    if not (stored := _search_among(answers)):
        raise BadInput(
            f"{repro} has only an answer of `{answers[0]['command']}`. For a good side and a bad "
            "one, run `firstbad why` on it first."
        )
    with contextlib.closing(Store(folder, create=False)) as store, store.reading():
        answer, context = read_answer(stored)
    script, notice = context.script, (listener or Listener()).notice
    with contextlib.suppress(BadInput):
        now = digest(read_text(Path(script.origin), MAX_SCRIPT_BYTES))
        if now != (context.script_digest or digest(script.script)):
            notice(f"{repro} has changed since this answer of {stored['time'][:10]}.")
    redactor = _redactor(context, folder)
    context = replace(context, script=without_secrets(script))
    return Stored(answer, context, public_context(context, redactor, notice), redactor)


def _redactor(context: Context, folder: Path) -> Redactor:
    # An answer that was stored in format 2 or earlier still has its secrets.
    script = context.script
    variables = [*script.env, *((name, value) for value, name in given_to(script).items())]
    redactor = Redactor([folder], variables, script.code)
    redactor.vault.learn(script.code, ".py")
    return redactor


def _comparison(
    answers: Sequence[dict[str, Any]], folder: Path, listener: Listener
) -> tuple[Qualified | Diffed, Context] | None:
    """Read the latest answer if it is of `qualify` or `diff`, unless a search has explained it."""
    latest, search = answers[0], _search_among(answers)
    if latest is search:
        return None
    with contextlib.closing(Store(folder, create=False)) as store, store.reading():
        answer, context = (
            _COMPARISONS[latest["command"]].from_dict(latest),
            Context.from_dict(latest),
        )
        found, asked = read_answer(search) if search else (None, context)
    if isinstance(found, Bisected) and found.status.located:
        is_of_the_same = asked.script_digest == context.script_digest
        failing = {short(probe.version) for probe in found.probes if probe.outcome == "fail"}
        if is_of_the_same and short(answer.later) in failing:
            listener.notice(f"This is the earlier bisection, which covers {answer.later}.")
            return None
    return answer, context


def _search_among(answers: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    return next((one for one in answers if one["command"] not in _COMPARISONS), None)


def _answers(repro: str | Path, folder: Path) -> list[dict[str, Any]]:
    """Return the latest answer of each command for one repro, the latest of them first."""
    with contextlib.closing(Store(folder, create=False)) as store:

        def read(one: Answered) -> dict[str, Any]:
            return store.latest_answer(one.repro, one.origin, one.command) or {}

        known, given = store.answered(), str(repro)
        # The answer holds its script, so the file may be gone.
        origin, name = os.path.realpath(given), Path(given).stem if "/" not in given else given
        with contextlib.suppress(BadInput):
            origin, name = str(locate(repro)), ""
        with store.reading():
            commands = (one for one in known if not one.origin.endswith(f"/{one.repro}.py"))
            likeliest_first = chain(
                (one for one in known if one.origin == origin),
                (one for one in known if name and one.repro == given),
                (one for one in known if one.repro == name),
                (one for one in commands if goes_by(given, read(one)["script"].get("command", ()))),
            )
            meant = next(likeliest_first, None)
        if meant:
            return [read(one) for one in known if one.origin == meant.origin]
    raise _no_answer(given, folder, [one.repro for one in known], is_a_script=not name)


def _no_answer(given: str, folder: Path, known: Sequence[str], is_a_script: bool) -> BadInput:
    """Suggest only what has an answer, or how to get one."""
    script = given if is_a_script else f"{given}.py"
    if is_a_script or os.path.isfile(script):
        first = f"Run `firstbad bisect {shlex.quote(script)}` first."
        return BadInput(f"No answer for {given} is stored in {folder}. {first}")
    names = list(dict.fromkeys(known))
    others = f" There are answers for: {', '.join(names[:_MOST_NAMED])}." if names else ""
    return BadInput(
        f"{given} is neither a file nor the name of an answer in {folder}."
        + (did_you_mean(given, names) or others)
    )
