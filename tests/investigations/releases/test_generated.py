"""Generated histories through the command line: no answer may be wrong, and most must come."""

from collections import Counter

import pytest
from packaging.requirements import Requirement

from support.histories import HAS_BUG, generate, generate_moving
from support.index import Index
from support.lab import Lab
from support.wrappers import command_for

SHARDS, EACH = 8, 26


def ask(history, lab):
    history.publish(lab.index)
    words = ["--command", command_for(history.wrapper, lab.folder), *history.flags]
    if history.command == "bisect":
        words += ["--package", "lib", "--good", "1.0.0", "--bad", history.bad.version]
        words += ["--with", "plug"] if history.companion else []
    else:
        for side, version, plug in (("good", "1.0.0", 1), ("bad", history.bad.version, 2)):
            pins = [f"lib=={version}", *([f"plug=={plug}"] if history.companion else [])]
            (lab.folder / f"{side}.txt").write_text("\n".join(pins))
            words += [f"--{side}", f"{side}.txt"]
    return lab.finish(history.command, *words)[1]


def check_blame(history, answer):
    """Assert that whatever is blamed is right, and return whether there is an answer."""
    located = answer["status"] in ("found", "range")
    if history.companion and history.command == "bisect":
        assert not located
        return answer["status"] == "companion"
    if not located:
        return False
    (blamed,) = answer.get("culprits") or [answer]
    truth = ("plug", "2") if history.companion else ("lib", history.origin.version)
    assert blamed["package"] == truth[0] and truth[1] in blamed["candidates"]
    assert blamed["first_bad"] in (truth[1], None)
    return True


def check_fix(history, answer):
    later = history.releases[history.releases.index(history.bad) + 1 :]
    passing = [one for one in later if one.letter == "."]
    if answer["first_fixed"]:
        assert answer["first_fixed"] == passing[0].version
        again = [one for one in later[later.index(passing[0]) :] if one.letter in HAS_BUG]
        assert again[0].version in answer["returned_in"] if again else not answer["returned_in"]
    elif answer["fix_status"] == "not-fixed":
        assert history.releases[-1].letter in HAS_BUG


def check_requirement(history, answer):
    specifier = Requirement(answer["requirement"]).specifier
    admitted = list(specifier.filter(one.version for one in history.releases))
    failed = {probe["version"] for probe in answer["probes"] if probe["outcome"] == "fail"}
    assert failed.isdisjoint(admitted) and history.origin.version not in admitted
    assert history.letter(admitted[-1]) == "."


@pytest.mark.slow
@pytest.mark.parametrize(
    "seeds",
    [
        range(10),
        *(
            pytest.param(range(start, start + EACH), marks=pytest.mark.soak)
            for start in range(0, SHARDS * EACH, EACH)
        ),
    ],
    ids=str,
)
def test_no_answer_is_wrong(lab, monkeypatch, seeds):
    counts, answered = Counter(), 0
    for seed in seeds:
        history, own = generate(seed), Lab(lab.folder / str(seed), lab.cache, Index())
        own.folder.mkdir()
        monkeypatch.chdir(own.folder)
        try:
            answer = ask(history, own)
        finally:
            own.index.close()
        try:
            answered += check_blame(history, answer)
            if answer.get("requirement"):
                check_fix(history, answer)
                check_requirement(history, answer)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {history}\n{answer | {'probes': '...'}}")
            raise
        counts.update([f"status {answer['status']}", *history.traps])
        counts.update(
            key for key in ("first_fixed", "returned_in", "requirement") if answer.get(key)
        )
    print(dict(counts))
    assert answered >= 0.9 * len(seeds)


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [1, 4, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(6, 30))]
)
def test_a_release_is_blamed_for_a_dependency_that_it_drops_or_adds(lab, seed):
    history = generate_moving(seed)
    history.publish(lab.index)
    (lab.folder / "t.py").write_text(history.script)
    for name, number in (("good.txt", 1), ("bad.txt", history.count)):
        (lab.folder / name).write_text(history.freeze(number))
    words = {
        "bisect": ["--package", "lib", "--with", "other", "--good", "1"],
        "culprit": ["--good", "good.txt", "--bad", "bad.txt"],
        "why": ["--bad", "bad.txt"],
    }[history.command]
    answer = lab.finish(history.command, "t.py", *words)[1]
    blamed = [(one["package"], one["first_bad"]) for one in answer.get("culprits", [answer])]
    assert blamed == [("lib", str(history.origin))], answer["message"]
