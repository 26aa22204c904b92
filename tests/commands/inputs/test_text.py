"""Scripts and other text in the encodings of Windows."""

import pytest

from firstbad import BadInput
from firstbad.commands.inputs.text import read_text


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "ошибка"), ("latin-1", "déjà"), ("shift_jis", "エラー")]
)
@pytest.mark.parametrize("first", ["", "#!/usr/bin/env python\r\n"])
def test_a_script_means_the_same_once_it_is_saved_as_utf_8(tmp_path, encoding, word, first):
    path = tmp_path / "t.py"
    path.write_bytes(f"{first}# -*- coding: {encoding} -*-\r\nword = '{word}'\r\n".encode(encoding))
    exec(read_text(path, 1000).encode(), names := {})
    assert names["word"] == word


def test_a_script_that_python_cannot_read_is_not_guessed_at(tmp_path):
    (tmp_path / "t.py").write_bytes("word = 'déjà'".encode("cp1252"))
    with pytest.raises(BadInput, match=r"Python cannot read .*t\.py.*Save it as UTF-8"):
        read_text(tmp_path / "t.py", 1000)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "lib==1.0  # проверка зависимостей проекта\n"),
        ("gbk", "torch==2.3.0\nnumpy<2 # 中文注释\n"),
        ("cp1252", "# Zoë's list\nlib==1\n"),
        ("utf-8", "# coding: cp1251\n# ошибка ━━ ✓\n"),
    ],
)
def test_other_text_is_read_in_the_encoding_that_it_has(tmp_path, encoding, text):
    (tmp_path / "r.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "r.txt", 1000) == text


def test_a_probe_of_a_script_in_cp1251_has_its_own_words(lab):
    lab.history(".")
    (lab.folder / "ru.py").write_bytes("# coding: cp1251\nassert 0, 'ошибка'".encode("cp1251"))
    assert lab.run("ru.py", package="lib").error == "AssertionError: ошибка"
