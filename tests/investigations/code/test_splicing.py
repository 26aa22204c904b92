import ast
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.investigations.code.definitions import changed_definitions
from firstbad.investigations.code.splicing import put_back, unified

OLD = b'''"""Old words."""
from __future__ import annotations

import os, sys
from json import dumps, loads as read

LIMIT = 1
register("a")


def same(x: int):
    return x


@cache
def gone():
    return os.sep


class Config(Base):
    size: int = 1
    name: str = "a"

    @property
    def value(self):
        return 1

    @value.setter
    def value(self, new):
        self._value = new


if fast():
    from quick import one, two
else:
    one = None
'''
NEW = b'''"""New words."""
from __future__ import annotations

import sys
from json import (
    dumps,  # stays
    JSONDecoder,
)

LIMIT = 2
register("b")


def same(x: str):
    """Now with words."""
    return (x)


class Config(Other):
    size: int = 1

    @property
    def value(self):
        return 1

    @value.setter
    def value(self, new):
        self._value = new + 1

    def __reduce__(self):
        return 0


class Fresh:
    def only(self): ...


if fast():
    from quick import one
else:
    one = None
'''


def back(old, new, *names):
    chosen = [one for one in changed_definitions("m.py", old, new) if one.name in names]
    return put_back(chosen, new)


def test_each_changed_statement_and_imported_name_is_a_definition():
    assert [one.name for one in changed_definitions("m.py", OLD, NEW)] == [
        *("os", "read", "LIMIT", "<module>", "gone", "Config", "Config.name", "Config.value"),
        *("Config.__reduce__", "two", "JSONDecoder", "Fresh"),
    ]


def test_nothing_but_the_chosen_definition_changes():
    assert back(OLD, NEW, "Config.value") == NEW.replace(b"new + 1", b"new")
    field = b'    size: int = 1\n    name: str = "a"\n'
    assert back(OLD, NEW, "Config.name") == NEW.replace(b"    size: int = 1\n", field)
    assert back(OLD, NEW, "Config") == NEW.replace(b"(Other)", b"(Base)")


def test_with_all_put_back_no_definition_differs():
    whole = put_back(changed_definitions("m.py", OLD, NEW), NEW)
    assert changed_definitions("m.py", OLD, whole) == []


@given(st.data(), st.booleans())
def test_any_mixture_compiles_and_differs_in_just_the_rest(data, backwards):
    old, new = (NEW, OLD) if backwards else (OLD, NEW)
    changed = changed_definitions("m.py", old, new)
    chosen = data.draw(st.lists(st.sampled_from(changed), unique=True))
    compile(mixture := put_back(chosen, new), "m.py", "exec")
    rest = sorted(one.name for one in changed if one not in chosen)
    assert sorted(one.name for one in changed_definitions("m.py", old, mixture)) == rest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"class A:\n    pass\n", b"class A:\n    def f(self): ...\n"),
        (b'class A:\n    "Words."\n', b"class A:\n    x = 1\n"),
        (b"class A:\n  def f(s):\n    return 1\n", b"class A:\n\tdef f(s):\n\t\treturn 2\n"),
        (b"class A: x = 1\n", b"class A: x = 2\n"),
        (b"a = 1; b = 2\n", b"a = 1; b = 3\n"),
        (b"if a:\n    x = 1\nelif b:\n    x = 2\n", b"if a:\n    x = 1\nelse:\n    x = 3\n"),
        (b"if a:\n    x = 1\nelse: x = 2\n", b"if a:\n    x = 1\nelse: x = 3\n"),
        (b"if a:\n    x = 1\n", b"if b:\n    x = 1\n"),
        (b"def f():\n    return 1\n", b"from other import f\n"),
        (b"x = 1\r\ny = 2\r\n", b"x = 1\r\n"),
        (b"x = 1\ny = 2", b"x = 1"),
        (b"\xef\xbb\xbfimport a\nx = 1\n", b"\xef\xbb\xbfx = 1\n"),
        (b"# coding: latin-1\nx = '\xe9'\n", b"# coding: latin-1\nx = '\xe8'\n"),
        (b"# coding: latin-1\nimport a\n# \xe9\n", b"# coding: latin-1\n# \xe9\n"),
        (b"x = 1\n\x0c\ny = 1\n", b"x = 1\n\x0c\ny = 2\n"),
        (b"x = 1\n", b""),
        (b"x = 1\n", None),
    ],
)
def test_files_of_any_style_come_back_through_the_patch_program(old, new, tmp_path):
    whole = put_back(changed_definitions("p/m.py", old, new), new or b"")
    assert ast.dump(ast.parse(whole)).replace("Pass()", "Expr(value=Constant(value='Words.'))") == (
        ast.dump(ast.parse(old)).replace("Pass()", "Expr(value=Constant(value='Words.'))")
    )
    if new is not None:
        (tmp_path / "p").mkdir()
        (tmp_path / "p/m.py").write_bytes(new)
    subprocess.run(["patch", "-p1"], input=unified("p/m.py", new, whole), cwd=tmp_path, check=True)
    assert (tmp_path / "p/m.py").read_bytes() == whole


def test_overloads_are_not_taken_for_the_function():
    stubs = b"@overload\ndef f(x: int): ...\n@t.overload\ndef f(x: str): ...\n"
    old, new = b"def f(x):\n    return 1\n", stubs + b"def f(x):\n    return 2\n"
    assert back(old, new, "f") == stubs + old


def test_a_file_for_a_newer_python_is_one_definition():
    old, new = b"def f(): return 1\n", b"def f(): return new syntax\n"
    (whole,) = changed_definitions("m.py", old, new)
    assert (whole.name, put_back([whole], new)) == ("<module>", old)
