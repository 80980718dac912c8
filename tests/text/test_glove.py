import gzip
import logging
import zipfile

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphqa.errors import GraphQAError
from graphqa.text.glove import GloveEncoder
from graphqa.text.tokens import Tokens

ROWS = "the 0.5 -1\nThe 2 3e-1\n# 4 5\n7 6 7\nnaïve 8 9\n"
WORDS = ["the", "The", "#", "7", "naïve"]
VECTORS = torch.tensor([[0.5, -1], [2, 0.3], [4, 5], [6, 7], [8, 9]])


def vectors(encoder, words):
    return encoder.encode([Tokens("", list(words), [], [])])[0]


def zipped(path, **files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(content, name="vectors.txt"):
        path = tmp_path_factory.mktemp("glove") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return GloveEncoder(path)

    return load


def test_exact_case_then_lower_case_then_zeros(load):
    encoder = load(ROWS)
    expected = torch.stack([VECTORS[1], VECTORS[0], torch.zeros(2), VECTORS[4]])
    assert torch.equal(vectors(encoder, ["The", "THE", "absent", "naïve"]), expected)
    assert (encoder.encoded_words, encoder.unknown_words) == (4, 1)
    assert (encoder.layers, encoder.channels) == (1, 2)
    assert vectors(encoder, []).shape == (0, 2)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + ROWS,
        "\ufeff5 2\n" + ROWS,
        ROWS.replace("\n", "\r\n"),
        "\n" + ROWS.replace("\n", " \n \n"),
        ROWS.replace(" ", "\t"),
        ROWS.replace(" ", "  "),
        ROWS.rstrip(),
        ROWS.encode("utf-16"),
    ],
)
def test_the_way_a_file_was_saved_makes_no_difference(load, content):
    encoder = load(content)
    assert torch.equal(vectors(encoder, WORDS), VECTORS)
    assert encoder.fingerprint == load(ROWS).fingerprint


def test_the_fingerprint_follows_the_content_and_not_the_packing(load, tmp_path):
    plain = load(ROWS).fingerprint
    assert load(gzip.compress(ROWS.encode()), "vectors.txt.gz").fingerprint == plain
    assert GloveEncoder(zipped(tmp_path / "vectors.zip", vectors=ROWS)).fingerprint == plain
    assert load(ROWS.replace("9", "1")).fingerprint != plain
    assert load(ROWS.replace("#", "%")).fingerprint != plain


def test_words_may_hold_spaces(load):
    words = [". . .", "at name@domain.com", "route 66", ".\xa0.", "\x85", "plain"]
    encoder = load("".join(f"{word} {n}.5 1\n" for n, word in enumerate(words)))
    assert vectors(encoder, words)[:, 0].tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]


@given(
    st.dictionaries(
        st.text(st.characters(codec="utf-8", exclude_characters=" \t\r\n\ufeff"), min_size=1),
        st.tuples(*[st.floats(width=32, allow_nan=False, allow_infinity=False)] * 2),
        min_size=1,
    )
)
def test_what_is_written_is_read(load, table):
    encoder = load("".join(f"{word} {a} {b}\n" for word, (a, b) in table.items()))
    assert torch.equal(vectors(encoder, table), torch.tensor(list(table.values())))


def test_a_word_in_another_encoding_is_counted_and_spoils_no_other(load, caplog):
    assert torch.equal(vectors(load(ROWS.encode("cp1252")), WORDS[:4]), VECTORS[:4])
    assert "1 words are not UTF-8" in caplog.text


def test_a_repeated_word_keeps_its_first_vector_and_is_counted(load, caplog):
    with caplog.at_level(logging.INFO):
        assert torch.equal(vectors(load(ROWS + "the 1 1\n"), ["the"]), VECTORS[:1])
    assert "1 repeated" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty.*graphqa download glove"),
        ("<html><body>Not found</body></html>", "line 1: .* is not a word and its numbers"),
        (ROWS + "\ncut 0.1", "line 7: it has 1 numbers, and the first line says 2"),
        (ROWS + "cut", "line 6: it has 0 numbers"),
        (ROWS + "long 0.1 0.2 0.3", "line 6: it has 3 numbers"),
        (ROWS + "comma 0,1 2", "line 6: '0,1' is not a number"),
        (ROWS + "broken 1 nan", "line 6: 'nan' is not a number"),
        (ROWS + "huge 1 1e60", "line 6: a number is too large"),
        ("6 2\n" + ROWS, "promises 6 words, and 5 follow"),
    ],
)
def test_a_fault_is_named_with_its_line(load, content, message):
    with pytest.raises(GraphQAError, match=f"vectors.txt.*{message}"):
        load(content)


def test_missing_and_broken_files_say_what_to_do(load, tmp_path):
    for path in (tmp_path / "absent.txt", tmp_path):
        with pytest.raises(GraphQAError, match="graphqa download glove"):
            GloveEncoder(path)
    for name, message in [("cut.gz", "cut.gz .* cut short"), ("cut.zip", "Cannot read .*cut.zip")]:
        with pytest.raises(GraphQAError, match=message):
            load(gzip.compress(ROWS.encode())[:-12], name)
    with pytest.raises(GraphQAError, match=r"2 files \(small, large\)"):
        GloveEncoder(zipped(tmp_path / "both.zip", small=ROWS, large=ROWS))


def test_the_official_files(data):
    path = data / "glove" / "glove.6B.50d.head.txt"
    rows = [line.split(" ") for line in path.read_text("utf-8", "surrogateescape").splitlines()]
    expected = torch.tensor([list(map(float, row[1:])) for row in rows])
    assert torch.equal(vectors(GloveEncoder(path), [row[0] for row in rows]), expected)
    assert GloveEncoder(data / "glove" / "glove.6B.300d.sample.txt.gz").channels == 300
