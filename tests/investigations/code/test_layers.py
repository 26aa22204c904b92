"""A commit that changes only Python files is laid over another's build."""

import pytest

import firstbad
from firstbad.environments.source import layers
from support.lab import BEHAVIOURS
from support.repository import PYPROJECT, Repository

GOOD, BUG = BEHAVIOURS["."], BEHAVIOURS["B"]
# Packs src/lib. `stamp` may change what it packs, as a real build may.
BACKEND = """
import pathlib, subprocess, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    open({log!r}, "a").write(".")
    files = {{str(p.relative_to("src")): p.read_text() for p in pathlib.Path("src").rglob("*.*")}}
    head = subprocess.check_output(["git", "log", "-1", "--format=%s"], text=True).strip()
    {stamp}
    info = "lib-2.dist-info"
    files[info + "/METADATA"] = "Metadata-Version: 2.2\\nName: lib\\nVersion: 2\\n\\n" + head
    files[info + "/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[info + "/RECORD"] = "".join(name + ",,\\n" for name in files)
    with zipfile.ZipFile(folder + "/lib-2-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "lib-2-py3-none-any.whl"
"""


class Project(Repository):
    def __init__(self, lab, stamp=""):
        super().__init__(lab.folder / "upstream")
        self._log = lab.folder / "builds"
        backend = BACKEND.format(log=str(self._log), stamp=stamp)
        files = {"backend.py": backend, "pyproject.toml": PYPROJECT, "src/lib/old.py": "x = 1"}
        self.hashes = []
        self.change(files | {"src/lib/__init__.py": GOOD})

    def change(self, files):
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.hashes.append(self.commit(str(len(self.hashes))))

    def go_on(self, count, code):
        for _ in range(count):
            self.change({"src/lib/__init__.py": f"{code}\nN = {len(self.hashes)}"})

    @property
    def builds(self):
        return len(self._log.read_text())


def bisect(lab, project, **options):
    ends = {"good": project.hashes[0], "bad": project.hashes[-1]}
    return lab.bisect(lab.script(expect="the bug"), repo=project.folder, **ends, **options)


@pytest.mark.slow
def test_only_the_bad_end_and_the_boundary_are_built(lab):
    project = Project(lab)
    project.go_on(5, GOOD)
    project.change({"src/lib/old.py": None, "src/lib/new/one.py": "", "docs/a.txt": "more"})
    project.go_on(7, BUG)
    result = bisect(lab, project, jobs=1)
    assert (result.first_bad, result.warnings) == (project.hashes[7], ())
    assert project.builds == 3 < len({probe.version for probe in result.probes})
    assert all(probe.cached for probe in bisect(lab, project).probes)


@pytest.mark.slow
@pytest.mark.soak
def test_a_build_that_knows_its_commit_has_the_last_word(lab):
    project = Project(lab, f"files['lib/__init__.py'] += '\\n' + {BUG!r} * (int(head) >= 3)")
    project.go_on(9, GOOD)
    project.go_on(3, BUG)
    result = bisect(lab, project)
    assert result.first_bad == project.hashes[3]


@pytest.mark.slow
@pytest.mark.soak
def test_a_wheel_with_its_commit_written_in_is_run_again_at_the_boundary(lab):
    project = Project(lab, "files['lib/version.py'] = f'COMMIT = {head}'")
    project.go_on(4, GOOD)
    project.go_on(7, BUG)
    result = bisect(lab, project, jobs=1)
    assert (result.first_bad, result.warnings, project.builds) == (project.hashes[5], (), 3)
    for side, number in ((result.good, 4), (result.bad, 5)):
        assert layers._files_of(side.candidate)["lib/version.py"] == b"COMMIT = %d" % number


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"pyproject.toml": PYPROJECT + "# more"}, {}),
        ({"src/lib/data.json": "{}"}, {}),
        ({"README.md": "more"}, {"plain": True}),
    ],
)
def test_it_builds_again_for_any_other_change(lab, files, options):
    project, built = Project(lab), []
    project.go_on(3, GOOD)
    project.change(files | {"src/lib/__init__.py": BUG})

    class Watcher(firstbad.Listener):
        def probed(self, probe):
            built.append(project.builds)

    assert bisect(lab, project, jobs=1, listener=Watcher(), **options).status == "found"
    assert built[1] >= 2


@pytest.mark.parametrize(
    ("path", "is_pure", "is_an_input"),
    [
        ("setup.py", True, True),
        ("backend/setup.cfg", True, True),
        ("backend/utils/check.py", True, False),
        ("backend/csrc/op.cpp", False, True),
        ("backend/tests/test_op.cpp", False, False),
        (".github/workflows/ci.yml", False, False),
        ("backend/README.md", True, False),
    ],
)
def test_what_a_build_may_read(path, is_pure, is_an_input):
    assert layers._may_be_an_input(path, "backend/src/", is_pure) is is_an_input


def test_a_file_that_is_compiled_or_rewritten_is_not_laid():
    files = {"lib/a.py": b"a", "lib/b.py": b"b", "lib/b.cpython-311-x86_64-linux-gnu.so": b""}
    assert layers._is_only_copied("lib/a.py", layers._blob(b"a"), files)
    assert layers._is_only_copied("lib/new.py", None, files)
    assert not layers._is_only_copied("lib/a.py", layers._blob(b"before the build"), files)
    assert not layers._is_only_copied("lib/b.py", layers._blob(b"b"), files)
    assert not layers._is_only_copied("lib/left_out.py", layers._blob(b"c"), files)
