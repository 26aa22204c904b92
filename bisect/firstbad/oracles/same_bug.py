"""Say whether an edited program still fails as the original did. Its lines have moved."""

from firstbad.model.evidence import Ending, RankEvidence
from firstbad.oracles.fingerprint import Fingerprint, is_own_check
from firstbad.oracles.resemblance import Likeness, likeness


def same_bug(original: RankEvidence, edited: RankEvidence) -> bool:
    if Ending.TIMEOUT in (original.ending, edited.ending):
        return original.ending is edited.ending and _entry(original) == _entry(edited)
    is_alike = likeness(original, edited) is not Likeness.DIFFERENT
    return is_alike and _marks(original) == _marks(edited)


def _marks(rank: RankEvidence) -> tuple[str, ...]:
    """List its type, its words, and the check or the library's function that raised it."""
    fingerprint, frames = Fingerprint.of(rank), rank.real.frames
    if is_own_check(rank.real):
        return fingerprint.type, fingerprint.message, frames[-1].code.strip()
    inner = [f"{frame.file}:{frame.function}" for frame in frames if not frame.in_repro]
    return fingerprint.type, fingerprint.message, *inner[-1:]


def _entry(rank: RankEvidence) -> str | None:
    """Name the library's function that the program called. Below it, a hang is caught anywhere."""
    return next((f.function for f in rank.path if f.file.startswith("site-packages/")), None)
