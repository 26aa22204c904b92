"""A stored probe is replayed only while the files that it read outside are as they were."""

import os

import pytest

from firstbad.trials import opened


@pytest.mark.parametrize(
    "reads",
    [
        "open(FAR + '/c.py').read()",
        "sys.path.append(FAR); import c",
        "subprocess.run([sys.executable, '-c', f'open({FAR!r} + \"/c.py\")'])",
        "subprocess.run(['cat', FAR + '/c.py'])",
        "import ctypes; ctypes.CDLL(None).open(FAR.encode() + b'/c.py', 0)",
        "os.system(f'cd {FAR} && cat *')",
        "os.rename(FAR + '/c.py', 'mine')",
        "os.symlink(FAR, FAR + '-link'); open(FAR + '-link/c.py')",
        "os.symlink(FAR, 'near'); open('near/c.py')",
    ],
)
def test_an_edit_to_a_file_that_nothing_names_is_noticed(lab, reads):
    lab.history(".")
    file = lab.folder / "far" / "c.py"
    file.parent.mkdir()
    file.write_text("V = 1")
    script = lab.script(f"import os, subprocess, sys\nFAR = '{file.parent}'\n{reads}")
    assert [lab.run(script).cached for _ in range(2)] == [False, True]
    before = file.stat()
    file.write_text("V = 2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not lab.run(script).cached


@pytest.mark.parametrize(
    "looks",
    [
        "os.listdir(FAR)",
        "os.system(f'test -e {FAR}/new')",
        "os.path.exists(FAR + '/new')",
        "with contextlib.suppress(OSError): open(FAR + '/new')",
    ],
)
def test_a_new_file_is_noticed_where_the_probe_looked_for_one(lab, looks):
    lab.history(".")
    (lab.folder / "far").mkdir()
    script = lab.script(f"import contextlib, os\nFAR = '{lab.folder}/far'\n{looks}")
    assert [lab.run(script).cached for _ in range(2)] == [False, True]
    (lab.folder / "far" / "new").touch()
    assert not lab.run(script).cached


def test_what_the_probe_wrote_itself_is_no_input(lab):
    lab.history(".")
    script = lab.script(f"p = '{lab.folder}/out'\nopen(p, 'a').write('.')\nopen(p).read()")
    assert [lab.run(script).cached for _ in range(2)] == [False, True]


def test_the_inputs_of_a_run_that_read_too_much_are_unknown(monkeypatch):
    monkeypatch.setattr(opened, "MOST_FILES", 2)
    stamps = {}
    assert [opened.note(stamps, f"/{name}", True) for name in "abac"] == [True, True, True, False]


def test_a_file_that_is_edited_while_the_probe_runs_counts_as_it_was(lab):
    lab.rights = {"writable": lab.folder}
    (lab.folder / "count").write_text("")
    body = f"p = '{lab.folder}/count'\nassert len(open(p).read()) < 1\nopen(p, 'a').write('.')"
    assert [lab.probe(body).outcome for _ in range(2)] == ["pass", "fail"]


def test_what_it_made_and_then_renamed_or_linked_does_not_keep_it_from_being_replayed(lab):
    body = f"""
        import os, tempfile
        new = tempfile.mkdtemp(dir={str(lab.folder)!r})
        open(new + "/info", "w").close()
        os.rename(new, new + "-done")
        open(new + "-blob", "w").close()
        os.symlink(new + "-blob", new + "-link")
        open(new + "-done/info").close(), open(new + "-link").close()
    """
    assert [lab.probe(body).cached for _ in range(2)] == [False, True]
