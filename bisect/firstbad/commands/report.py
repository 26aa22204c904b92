"""`report`: the upstream report of a repro's latest answer."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Literal

from firstbad.errors import BadInput
from firstbad.listener import Listener
from firstbad.reports import html, upstream
from firstbad.reports.redact import Redactor
from firstbad.repro.catalog import locate
from firstbad.repro.load import MAX_SCRIPT_BYTES
from firstbad.settings import home_folder
from firstbad.store import Store
from firstbad.text import read_text


def report(
    repro: str | Path,
    format: Literal["md", "html"] = "md",
    *,
    home: str | Path | None = None,
    listener: Listener | None = None,
) -> str:
    """The latest bisection or sweep of a repro as Markdown or one HTML page. It runs nothing."""
    if format not in ("md", "html"):
        raise BadInput(f"--format must be md or html, not {format!r}.")
    folder = home_folder(home)
    with contextlib.closing(Store(folder, create=False)) as store:
        try:
            answer = store.latest_answer("", str(locate(repro)))
        except BadInput:
            # The answer holds its script, so the file may be gone.
            if not (answer := store.latest_answer(Path(repro).stem, None)):
                raise
    if not answer:
        raise BadInput(
            f"No answer for {repro} is stored in {folder}. Run `firstbad bisect {repro}` first."
        )
    with contextlib.suppress(BadInput):
        stored = answer["script"]
        if listener and read_text(Path(stored["origin"]), MAX_SCRIPT_BYTES) != stored["script"]:
            listener.notice(f"{repro} has changed since this answer of {answer['time'][:10]}.")
    answer = Redactor([folder], answer["script"]["env"]).everything(answer)
    return html.answer_page(answer) if format == "html" else upstream.markdown(answer)
