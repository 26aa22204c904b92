"""Up to format 5, each command stored its answer in a shape of its own."""

import contextlib
import json
from pathlib import Path

import pytest

from firstbad.trials.store import Store

ANSWERS = Path(__file__).parents[1] / "fixtures" / "answers-format-5"


def add(lab, data):
    with contextlib.closing(Store(lab.home)) as store:
        store.add_answer(data["command"], data["script"]["name"], data["script"]["origin"], data)


@pytest.mark.parametrize("name", sorted(path.stem for path in ANSWERS.glob("*.json")))
def test_each_reads_as_it_did(lab, cli, name):
    add(lab, json.loads((ANSWERS / f"{name}.json").read_text()))
    assert cli("report", name, "--home", lab.home)[:2] == (0, (ANSWERS / f"{name}.txt").read_text())
    assert cli("report", name, "--home", lab.home, "--format", "html")[0] == 0


@pytest.mark.parametrize("damage", [{"command": "unknown"}, {"sides": 7}, {"answer": {}}])
def test_one_that_fits_no_shape_is_damage(lab, cli, damage):
    add(lab, json.loads((ANSWERS / "explained.json").read_text()) | damage)
    code, _, err = cli("report", "explained", "--home", lab.home)
    assert code == 2 and "is damaged" in err
