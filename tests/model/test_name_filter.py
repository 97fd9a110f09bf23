import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.model.errors import UsageError
from paceline.model.name_filter import NameFilter

NAMES = ("ops.add[n=8]", "ops.addmm[n=8]", "ops.addmm[n=64]", "io.read")


@pytest.mark.parametrize(
    ("fields", "passing"),
    [
        ({}, NAMES),
        ({"regexes": (r"add\[",)}, NAMES[:1]),
        ({"regexes": (r"=\d\d",), "keywords": ("read",)}, NAMES[2:]),
        ({"excluded": ("addmm[n=8]", "io.")}, NAMES[::2]),
        ({"keywords": ("add",), "excluded_regexes": (r"8\]$",)}, NAMES[2:3]),
        ({"keywords": ("io.read",), "excluded": ("read",)}, ()),
    ],
)
def test_any_request_selects_a_name_and_any_exclusion_leaves_it_out(fields, passing):
    assert tuple(filter(NameFilter(**fields).names, NAMES)) == passing


def test_an_accent_matches_however_it_is_spelt():
    assert NameFilter(regexes=("^cafe\u0301$",)).names("caf\u00e9")
    assert not NameFilter(excluded_regexes=("caf\u00e9",)).names("cafe\u0301")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"regexes": ("add[n=8",)}, "--regex 'add[n=8' is not a regular expression"),
        ({"regexes": ("a{99999999999999}",)}, "use -k for plain text"),
        ({"excluded_regexes": ("*mm",)}, "write .* for any text, or use --exclude"),
        ({"excluded": ("",)}, "--exclude is empty"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(fields, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        NameFilter(**fields)


PIECES = [*"ab.^$|?*", r"\.", r"\b", "(a|b)", "[ab|]", "[(]", r"\(", "(?!a)", "(?=b)", "{0,2}"]
TEXTS = st.text("ab.(", max_size=3)


@given(st.sampled_from(["", "^"]), st.lists(st.sampled_from(PIECES), min_size=1), TEXTS, TEXTS)
def test_work_is_skipped_only_for_names_that_could_not_pass(anchor, pieces, start, rest):
    pattern = anchor + "".join(pieces[:5])
    try:
        asking, excluding = NameFilter(regexes=(pattern,)), NameFilter(excluded_regexes=(pattern,))
    except UsageError:
        return
    assert asking.regex_may_match_from(start) or not asking.names(start + rest)
    assert not (excluding.excludes_all_from(start) and excluding.names(start + rest))


def test_an_anchored_pattern_rules_out_other_starts():
    names = NameFilter(regexes=(r"^torch\.ops\.conv(1|2)d",), excluded_regexes=(r"^io\.",))
    starts = ("torch.", "torch.ops.conv2d[", "torch.ops.add[")
    assert [names.regex_may_match_from(each) for each in starts] == [True, True, False]
    assert names.excludes_all_from("io.") and not names.excludes_all_from("audio.")
