"""Text is read the same in every encoding that editors, spreadsheets and shells save."""

import io
import tracemalloc

import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from paceline.model.texts import decode_text, detect_encoding

# Short files, which are the ones that a statistical detector gets wrong.
TEMPLATES = st.sampled_from(
    [
        "name,time ({})\na,1\n",
        "name;Zeit\r\n{};1,5\r\n",
        "time,name\n1,{}",
        '# {}\nthreshold = "2%"\n',
        '{{"name": "{}", "value": 1}}',
        "BM_{} 12 ns 12 ns 100\n",
        "\x1b[32mtime: [1.2 {}]\x1b[0m\n",
        '<?xml version="1.0"?>\n<a name="{}"/>',
    ]
)
WESTERN = st.sampled_from(
    ["x", "é", "É", "µs", "±", "1 ± 2 µs", "café", "Größe", "año", "°C", "€", "“a”", "\xa0", "–"]
)
WORLDWIDE = WESTERN | st.sampled_from(["μs", "矩阵", "умножение", "행렬", "😀"])
UNICODE_FORMS = [
    *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")),
    *(("", name) for name in ("utf-8", "utf-16-le", "utf-16-be")),
]


def make_texts(words):
    """Return a strategy for short files with a few of these words, some with a DOS end or padding."""
    return st.builds(
        lambda template, chosen, end: template.format(" ".join(chosen)) + end,
        TEMPLATES,
        st.lists(words, min_size=1, max_size=3),
        st.sampled_from(["", "", "\x1a", "\0\0", "\b" * 20, "\n\0", "\n" + "\0" * 9]),
    )


@pytest.mark.parametrize(("mark", "encoding"), UNICODE_FORMS)
@seed(1)
@settings(max_examples=300)
@given(make_texts(WORLDWIDE))
def test_unicode_is_read_in_every_form(mark, encoding, text):
    assert decode_text((mark + text).encode(encoding)) == text


@seed(1)
@settings(max_examples=1000)
@given(make_texts(WESTERN))
@example("time,name\n1,café")  # its last byte could also start a character of UTF-8
def test_a_short_file_in_windows_1252_is_read(text):
    assert decode_text(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_is_read_though_little_of_it_is_ascii(encoding):
    text = "go\n" + "─" * 200 + "\nBenchmarkSum 100 12 ns/op\n"
    assert decode_text(text.encode(encoding)) == text


def test_an_empty_file_is_empty_text():
    assert decode_text(b"") == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_stops_within_a_character_keeps_the_others(encoding):
    assert decode_text("a,1 µs\nb,2 µ".encode(encoding)[:-1]) == "a,1 µs\nb,2 \ufffd"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("before", [2**16 - 1, 2**16, 3 * 2**16 - 1, 2**20])
def test_an_accent_far_into_a_file_counts(encoding, before):
    text = ("name,1\n" * before)[:before] + "é,2\n" + "name,1\n" * 30_000
    assert decode_text(text.encode(encoding)) == text


def test_finding_the_encoding_of_a_huge_file_needs_little_memory():
    file = io.BytesIO(b"name,1\n" * 5_000_000 + "µs,2\n".encode("cp1252") * 1_000_000)
    decode_text(b"\xb5s")  # so that the detector's own tables are not counted
    tracemalloc.start()
    try:
        assert detect_encoding(file) == "cp1252"
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()
    assert file.tell() == 0
