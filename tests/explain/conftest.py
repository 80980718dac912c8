import pytest

from tests.browser import chromium


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    """Opens a page from a file, and gives the tab."""
    folder = tmp_path_factory.mktemp("pages")
    with chromium() as tab:

        def show(html):
            path = folder / f"{len([*folder.iterdir()])}.html"
            path.write_text(html, "utf-8")
            tab.goto(path.as_uri())
            return tab

        yield show
