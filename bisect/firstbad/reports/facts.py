"""What the Markdown and the HTML report both say about a stored answer, as plain text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from firstbad.environments.lock import Change

Data = Mapping[str, Any]

EMULATED = (
    "The ranks were emulated on CPU: the real FSDP code ran over gloo, with only device "
    "plumbing patched. These runs used no GPU."
)


def title(answer: Data) -> str:
    script = answer["script"]
    bad = answer.get("sides", {}).get("bad")
    what = script["title"] or (bad and bad["error"].splitlines()[0][:120]) or script["name"]
    package = script["package"]
    if answer.get("first_bad"):
        return f"{what} (regression in {package} {answer['first_bad']})"
    if answer.get("status") == "range":
        first, *_, last = answer["candidates"]
        return f"{what} (regression in one of {package} {first} to {last})"
    return f"{what} ({package})"


def release(probe: Data) -> str:
    notes = [probe["released"][:10]] if probe["released"] else []
    notes += ["yanked"] * probe["yanked"]
    return f"{probe['version']} ({', '.join(notes)})" if notes else str(probe["version"])


def boundary(answer: Data) -> list[tuple[str, str]]:
    sides = answer["sides"]
    lines = [("Last good", release(sides["good"]))] if "good" in sides else []
    if answer["first_bad"]:
        lines.append(("First bad", release(sides["bad"])))
    elif answer["status"] == "range":
        names = ", ".join(answer["candidates"])
        lines.append(("First bad", f"one of {names}; all but the last are untestable"))
    for commit in answer["commits"][-10:]:
        number = f", pull request {commit['pull_request']}" if commit["pull_request"] else ""
        lines.append(("Commit", f"{commit['hash'][:12]} {commit['subject']}{number}"))
    if "fixed" in sides:
        note = answer["fix_message"].removeprefix(answer["first_fixed"])
        lines.append(("Fixed in", release(sides["fixed"]) + note))
    else:
        lines.append(("Fixed in", answer["fix_message"] or "not looked for"))
    if answer["confidence"]:
        lines.append(("Confidence", f"{answer['confidence']:.1%}; the bug shows only in some runs"))
    return lines


def emulated(answer: Data) -> bool:
    return any(probe["device"] == "cpu-emulated" for probe in answer["probes"])


def changes(listed: list[Data]) -> str:
    return ", ".join(str(Change(**change)) for change in listed)


def swap(answer: Data) -> str | None:
    """Whether the swap test bore the blame out."""
    if answer["status"] not in ("found", "range", "companion"):
        return None
    package, sides = answer["package"], answer["sides"]
    good, bad = sides["good"]["version"], sides["bad"]["version"]
    if not answer["companions"]:
        return f"Nothing but {package} differs between the two environments."
    moved = f"{package} {bad}, put into the last good environment"
    if answer["required"]:
        moved += f" with only what it requires ({changes(answer['required'])})"
    if answer["confirmed"]:
        return f"The swap test bears the blame out: {moved}, shows the bug."
    if answer["status"] == "companion":
        return f"The swap test withholds the blame: {good} fails too among the newer companions."
    if answer["confirmed"] is None:
        return f"The swap test says nothing: {moved}, is untestable."
    return (
        f"It takes both moves: {moved}, passes, and the newer companions do not bring the bug "
        f"to {good}."
    )


def affected(answer: Data) -> list[tuple[str, str]]:
    name = answer["script"]["name"]
    ranges = (a if a == b else f"{a} to {b}" for a, b in answer["affected"][name])
    lines = [("Affected", ", ".join(ranges) or "none of the releases that were run")]
    untestable = answer["untestable"][name]
    return lines + [("Untestable", ", ".join(untestable))] * bool(untestable)


def requirement(answer: Data) -> str | None:
    found: str | None = answer.get("requirement")
    return found or answer.get("requirements", {}).get(answer["script"]["name"])
