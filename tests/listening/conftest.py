import pytest


@pytest.fixture
def open_tab(browser):
    """A function that opens a URL in a new browser profile, which is closed after the test."""

    def open_url(url, **context_options):
        page = browser.new_page(**context_options)
        page.goto(url)
        return page

    yield open_url
    for context in browser.contexts:
        context.close()
