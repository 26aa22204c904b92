"""`report`: the upstream report of a repro's latest answer."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from firstbad.commands.inputs.catalog import locate
from firstbad.commands.inputs.settings import home_folder
from firstbad.commands.inputs.text import MAX_SCRIPT_BYTES, read_text
from firstbad.commands.options import Place
from firstbad.model.digests import digest
from firstbad.model.errors import BadInput
from firstbad.model.listener import Listener
from firstbad.model.secrets.given import given_to, without_secrets
from firstbad.reports import html, upstream
from firstbad.reports.answer import Bisected, Context, Swept, read_answer
from firstbad.reports.redact import Redactor, public_context
from firstbad.trials.store import Store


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
    stored = read_stored(repro, home, None if bundle else listener)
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
        from firstbad.commands.inputs import unparse  # slow to import, and rarely needed

        lines = [unparse.bisect_line(self.public, bool(answer.fix_status))]
        if answer.measure and not self.public.repo:
            ends = (answer.sides[name].version for name in ("good", "bad"))
            lines.append(unparse.diff_line(self.public, *ends))
        return lines


def read_stored(repro: str | Path, home: Place, listener: Listener | None) -> Stored:
    folder = home_folder(home)
    with contextlib.closing(Store(folder, create=False)) as store:
        try:
            stored = store.latest_answer("", str(locate(repro)))
        except BadInput:
            # The answer holds its script, so the file may be gone.
            stored = store.latest_answer("", str(Path(repro).resolve()))
            if not stored and Path(repro).name == str(repro):
                stored = store.latest_answer(Path(repro).stem, None)
            if not stored:
                raise
        if not stored:
            raise BadInput(
                f"No answer for {repro} is stored in {folder}. Run `firstbad bisect {repro}` first."
            )
        with store.reading():
            answer, context = read_answer(stored)
    script, notice = context.script, (listener or Listener()).notice
    with contextlib.suppress(BadInput):
        now = digest(read_text(Path(script.origin), MAX_SCRIPT_BYTES))
        if now != (context.script_digest or digest(script.script)):
            notice(f"{repro} has changed since this answer of {stored['time'][:10]}.")
    # An answer that was stored in format 2 or earlier still has its secrets.
    variables = [*script.env, *((name, value) for value, name in given_to(script).items())]
    redactor = Redactor([folder], variables, script.code)
    context = replace(context, script=without_secrets(script))
    redactor.vault.learn(script.code, ".py")
    return Stored(answer, context, public_context(context, redactor, notice), redactor)
