import contextlib
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.formats import exports
from paceline.formats.dates import parse_date
from paceline.formats.quantities import parse_quantity, parse_samples
from paceline.formats.tables import parser
from paceline.formats.tables.runs import read_rows
from paceline.model.errors import UsageError
from paceline.model.stored import PointRow

CLEAN = 'benchmark,params,metric,unit,value,date\ncafé,"{""n"": 8}",time,ms,1234.5,2024-03-01\n'
JSON_ROW = '{"benchmark": "café", "params": {"n": 8}, "metric": "time", "unit": "ms", "value": 1234.5, "date": "2024-03-01"}'
MARCH = datetime(2024, 3, 1, tzinfo=UTC)


def read(content):
    gathered = read_rows(io.BytesIO(content if isinstance(content, bytes) else content.encode()))
    return [
        (origin, point) for origin, group in gathered.groups.items() for point in group.points()
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,,,,\n")),
        f"Results of March\n\n{CLEAN}{CLEAN.splitlines()[0]}\n# the end",
        'sep=;\nBenchmark; Params; METRIC; Unit; Value; Date\ncafé;"{""n"": 8}";time;ms;1.234,5;01.03.2024',
        'benchmark\tparams\tmetric\tvalue\tdate\ncafé\t{"n": 8}\ttime\t1,234.5 ms\tMarch 1, 2024\n',
        JSON_ROW,
        f"\ufeff\n{JSON_ROW}\r\n\r\n",
        f"[{JSON_ROW}]",
        f'{{"points": [\n{JSON_ROW}\n], "failures": []}}',
        JSON_ROW.replace(", ", ",\n").replace("1234.5", '"1234.5"'),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_point(content):
    [(origin, point)] = read(content)
    assert (point.name, point.samples, point.unit, point.better) == (
        "café[n=8]",
        (1.2345,),
        "s",
        "lower",
    )
    assert origin.date == MARCH


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "found no rows"),
        (b"\x89PNG\r\n\x00\x00", "found no rows"),
        ("benchmark,metric,params,value\nnet,,,1", "line 2: the row has no metric"),
        ("benchmark,metric,unit\nnet,loss,s", "the row has no value"),
        ("benchmark,metric,value\nnet,loss,1,5", "line 2: 4 cells under 3 columns"),
        ("benchmark,metric,value,value\n", "two columns"),
        (CLEAN[:-14], "cut short"),
        (f"{JSON_ROW}\n{JSON_ROW[:-9]}", "line 2: not valid JSON"),
        (JSON_ROW.replace("1234.5", "NaN"), "not a finite number"),
        (JSON_ROW.replace("1234.5", "true"), "not a finite number"),
        (JSON_ROW.replace("1234.5", "9" * 400), "huge number"),
        (JSON_ROW.replace("8", "[" * 20 + "]" * 20), "at most 8 deep"),
        (JSON_ROW.replace("8", "[" * 10**5), "nested too deep"),
        (CLEAN.replace("2024-03-01", "01/03/2024"), "day or its month"),
    ],
)
def test_what_cannot_be_read_is_named(content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(parser, "MAX_LINE", 100)
    with pytest.raises(UsageError, match="line 1: the line is longer"):
        read("x" * 1000)


@pytest.mark.parametrize(
    ("value", "samples"), [("1.23E-05", (1.2345e-5, 1e-5, 2e-5)), ("1.3e-5", (1.3e-5,))]
)
def test_samples_survive_a_spreadsheets_rounding_but_not_an_edit_of_the_value(value, samples):
    [(_, point)] = read(f'benchmark,metric,value,samples\nnet,loss,{value},"[1.2345e-5,1e-5,2e-5]"')
    assert point.samples == samples


names = st.text(min_size=1, max_size=20).filter(
    lambda text: "\0" not in text and text == text.strip(parser.PADDING)
)
numbers = st.floats(-1e300, 1e300)
params = st.dictionaries(
    names,
    st.one_of(names, st.integers(-(2**63), 2**63 - 1), numbers, st.none(), st.booleans()),
    max_size=3,
)


@given(names, params, names, st.lists(numbers, min_size=1, max_size=1), st.booleans())
def test_any_row_survives_export_and_import(benchmark, params, metric, samples, as_csv):
    row = PointRow(
        benchmark,
        params,
        metric,
        "",
        samples[0],
        None,
        "box",
        MARCH,
        "higher",
        "",
        "",
        samples,
        MARCH,
        "",
        False,
    )
    [(_, point)] = read(
        b"".join(
            exports.encode_csv(PointRow, [[row]]) if as_csv else exports.encode_json_lines([[row]])
        )
    )
    assert (point.benchmark, point.params, point.metric, list(point.samples)) == (
        benchmark,
        params,
        metric,
        samples,
    )


@given(
    st.sampled_from([CLEAN, JSON_ROW]),
    st.integers(0, 120),
    st.integers(0, 5),
    st.binary(max_size=4),
)
def test_no_damage_gives_a_traceback(text, place, length, inserted):
    content = text.encode()
    with contextlib.suppress(UsageError):
        assert all(
            p.samples for _, p in read(content[:place] + inserted + content[place + length :])
        )


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        ("0,761", 0.761),
        ("1.234", 1.234),
        ("1 234,5", 1234.5),
        ("1,234,567", 1234567),
        ("−.5", -0.5),
        ("1e-3", 0.001),
        ("1,5E+03", 1500),
    ],
)
def test_numbers(typed, number):
    assert parse_quantity(typed) == (number, "")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("900ns", (9e-7, "s")),
        ("1 µs", (1e-6, "s")),
        ("2MiB", (2**21, "B")),
        ("3 GB/s", (3e9, "B/s")),
        ("1.5 TFLOPS", (1.5e12, "FLOP/s")),
        ("8 Mb", (8, "Mb")),
        ("76%", (76, "%")),
    ],
)
def test_units_become_base_units(typed, expected):
    assert parse_samples([typed], "") == ((expected[0],), expected[1])


@pytest.mark.parametrize(
    "typed",
    [
        "2024-03-01T01:00:00+01:00",
        "2024/03/01",
        "1.3.2024",
        "1709251200",
        "1709251200000",
        "Fri, 01 Mar 2024 00:00:00 GMT",
    ],
)
def test_dates(typed):
    assert parse_date(typed) == MARCH


@pytest.mark.parametrize(
    "typed", ["March", "45352", "2024-13-01", "1 Mar 2024 10:00 XYZ", "yesterday"]
)
def test_a_date_is_never_completed_by_guessing(typed):
    with pytest.raises(UsageError, match="not a date"):
        parse_date(typed)
