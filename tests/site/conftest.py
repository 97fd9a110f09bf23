import pytest
from dashboards import built, chromium, eventful_project


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """The repository, its commits and its dashboard. Tests leave them as they are."""
    folder = tmp_path_factory.mktemp("eventful")
    (folder / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
        patch.setenv("PACELINE_CACHE", str(folder / "cache"))
        patch.delenv("PACELINE_STORE", raising=False)
        repo, commits = eventful_project(folder / "net")
        return repo, commits, built(repo, "public/perf ü#1")


# Not for the session: Playwright holds an event loop, which other tests need for themselves.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium())
        yield launched
        launched.close()
