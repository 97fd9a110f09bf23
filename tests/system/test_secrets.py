import pytest

from paceline.system.secrets import Redactor

KEY = "madeUp1111bbbb2222cccc3333dddd4444"
ENV = {
    "HUB_TOKEN": KEY,
    "DB_PASSWORD": "pässword1",
    "DB_CONN": "Server=db;Password=madeUpConn7;",
    "SORT_KEY": "created_at",
    "TOKENIZER": "bert-base-1",
}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"assert '{KEY[:12]}...{KEY[-13:]}' == ''", "assert '***...***' == ''"),
        (f"cut at {KEY[:20]}", "cut at ***"),
        (f"{KEY[-20:]} was cut", "*** was cut"),
        (repr("pässword1".encode()), "b'***'"),
        (ENV["DB_CONN"], "Server=db;Password=***;"),
        ("bert-base-1", "bert-base-1"),
    ],
)
def test_secrets_are_hidden_in_the_forms_that_errors_give_them(text, left):
    assert Redactor(ENV).text(text) == left


def test_a_param_keeps_a_plain_word_and_names_a_secret_by_its_variable():
    assert Redactor(ENV).names({"by": ["created_at", KEY]}) == {"by": ["created_at", "$HUB_TOKEN"]}
