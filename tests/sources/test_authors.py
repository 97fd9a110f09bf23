import pytest
from timelines import ADA, BO, Timeline

from paceline.model.alerts import Person
from paceline.sources.authors import is_bot, summarise_range
from paceline.sources.git import Git


def names(repo, good):
    return [person.name for person in summarise_range(Git(repo.root), good, "HEAD").people]


def test_authors_and_co_authors_go_through_the_mailmap_and_bots_are_left_out(repo):
    line = Timeline(repo)
    start = line.add(
        files={
            ".mailmap": f"{ADA} <old@example.invalid>\nCy <cy@example.invalid> <c@example.invalid>\n"
        }
    )
    trailers = "Co-authored-by: c <c@example.invalid>\nco-authored-by: fix[bot] <f@example.invalid>"
    line.add(author="a <old@example.invalid>", message=f"Faster\n\n{trailers}")
    line.add(author=ADA)
    assert names(repo, start) == ["Ada", "Cy"]


def test_a_merge_is_the_work_of_those_whose_commits_it_brings(repo):
    line = Timeline(repo)
    repo.git("switch", "-c", "topic")
    line.add(3, author=ADA)
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "topic")
    assert names(repo, line.commits[0]) == ["Ada"]
    assert summarise_range(Git(repo.root), line.commits[0], "HEAD").commits == 1


def test_a_commit_that_the_repository_lacks_has_no_span(repo):
    Timeline(repo).add(author=BO)
    assert summarise_range(Git(repo.root), "f" * 40, "HEAD") is None


@pytest.mark.parametrize(
    ("name", "email", "bot"),
    [
        ("dependabot[bot]", "1+dependabot[bot]@example.invalid", True),
        ("Project MergeBot", "merge@example.invalid", True),
        ("release-bot", "r@example.invalid", True),
        ("Assistant", "noreply@example.invalid", True),
        ("Talbot", "talbot@example.invalid", False),
        ("Jo Abbot", "1+jo@users.noreply.example.invalid", False),
        ("Sam Jenkins", "sam@example.invalid", False),
    ],
)
def test_bots(name, email, bot):
    assert is_bot(Person(name, email)) == bot
