import pytest

from firstbad.environments.children import Children
from firstbad.environments.source.git import Repository as Clone
from firstbad.investigations.code.relevance import MAY_MATTER, RUNS, UNLIKELY, odds_of
from firstbad.search.boundary import Span, next_step
from firstbad.search.steps import Mark, Try
from support.repository import Repository

CODE = '''\
LIMIT = {top}
class Loader:
    def work(self, size={default}):
        """{doc}"""
        return {body}
    def idle(self):
        return {idle}
'''


def test_a_commit_weighs_by_what_it_changes(lab):
    repository, state = (
        Repository(lab.folder / "repo"),
        dict.fromkeys(["top", "default", "doc", "body", "idle"], 0),
    )
    source = repository.folder / "src" / "lib"
    source.mkdir(parents=True)
    changes = [*state, "src/lib/table.json", "README.md", "src/lib/unused.py", "ext/fast.c"]
    hashes = []
    for change in ["", *changes]:
        if change in state:
            state[change] += 1
        elif change:
            (repository.folder / change).parent.mkdir(exist_ok=True)
            (repository.folder / change).write_text("1")
        (source / "core.py").write_text(CODE.format(**state))
        hashes.append(repository.commit(f"Change {change}"))
    clone = Clone(str(repository.folder), lab.cache, Children())
    odds = odds_of(clone, hashes, {"lib/core.py": [1, 2, 3, 5, 6]}, hashes[-1])
    assert dict(zip(changes, odds, strict=True)) == {
        **dict.fromkeys(["default", "body"], RUNS),
        **dict.fromkeys(["top", "src/lib/table.json", "ext/fast.c"], MAY_MATTER),
        **dict.fromkeys(["doc", "idle", "README.md", "src/lib/unused.py"], UNLIKELY),
    }


@pytest.mark.parametrize("guilty", range(1, 64))
def test_odds_order_the_search_and_never_decide_it(guilty):
    likely = {5, 20, 21, 50}
    span = Span(64, odds={p: RUNS if p in likely else UNLIKELY for p in range(1, 64)})
    seen = {0: Mark.GOOD, 63: Mark.BAD}
    while isinstance(step := next_step(span, seen), Try):
        seen |= {p: Mark.BAD if p >= guilty else Mark.GOOD for p in step.positions}
    assert [*step.candidates] == [guilty] and {guilty - 1, guilty} <= seen.keys()
    assert len(seen) - 2 <= (4 if guilty in likely else 10)
