"""The reference page for the config is current, and what it says is true."""

import re

import msgspec
import pytest
from config import reference

from paceline.config.schema import Table, Written
from paceline.config.settings import Config, ConfigFile, load_config

PAGE = reference.PAGE.read_text(encoding="utf-8")


def test_the_page_is_current():
    assert reference.render_page() == PAGE, "run python tests/config/reference.py"


def test_every_table_of_the_config_is_on_the_page():
    def find_tables(annotation):
        if isinstance(annotation, type) and issubclass(annotation, Table):
            yield annotation
            children = [field.type for field in msgspec.structs.fields(annotation)]
        else:
            marks = getattr(annotation, "__metadata__", ())
            written = [each.annotation for each in marks if isinstance(each, Written)]
            children = [*getattr(annotation, "__args__", ()), *written]
        for child in children:
            yield from find_tables(child)

    listed = {part for part in reference.PARTS if not isinstance(part, str)}
    assert set(find_tables(ConfigFile)) == listed


@pytest.mark.parametrize("example", re.findall(r"(?s)```toml\n(.*?)```", PAGE), ids=lambda t: t[:9])
def test_each_example_is_a_valid_config(tmp_path, example):
    (tmp_path / "paceline.toml").write_text(example)
    assert load_config(tmp_path) != Config()


def test_writing_out_the_listed_defaults_changes_nothing(tmp_path):
    lines = []
    for heading, table in (
        ("", ConfigFile),
        ("[build]", reference.Build),
        ("[nightly]", reference.Nightly),
    ):
        defaults = re.findall(
            r'(?m)^\| `(\w+)` \|[^|]*\| `(".*?"|\w+)` \|', reference.render_keys(table)
        )
        assert len(defaults) >= 3
        # An unset store is filled in later, when it is opened.
        lines += [heading, *(f"{key} = {value}" for key, value in defaults if key != "store")]
    (tmp_path / "paceline.toml").write_text("\n".join(lines))
    assert load_config(tmp_path) == Config()
