"""The links between the manual's pages, and the build of the site."""

import shutil
import tomllib
from urllib.parse import unquote, urlsplit

import pytest

from scripts.reference.markdown import format_anchor
from tests.docs.support import PAGES, README, list_inline_tokens, parametrize_pages, parse_page
from tests.support import ROOT


def list_local_links(page):
    """Return the path and the anchor of each link and image that has no host."""
    tokens = list_inline_tokens(page, "link_open", "image")
    urls = [urlsplit(token.attrs.get("href") or token.attrs["src"]) for token in tokens]
    return [
        ((page.parent / url.path).resolve() if url.path else page, unquote(url.fragment))
        for url in urls
        if not url.scheme
    ]


def list_anchors(page):
    tokens = parse_page(page)
    starts = [index for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [format_anchor(tokens[index + 1].content) for index in starts]


@parametrize_pages
def test_links_resolve_on_github(page):
    broken_links = [
        f"{path.name}#{anchor}"
        for path, anchor in list_local_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]

    assert broken_links == []


def test_readme_and_navigation_have_every_page():
    navigation = str(tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"])

    assert set(PAGES) - {path for path, _ in list_local_links(README)} <= {README}
    assert [page for page in PAGES if f"'{page.relative_to(ROOT)}'" not in navigation] == []


@pytest.fixture
def build_pages(tmp_path):
    """A function that builds a site from a README's text, and returns the site's directory."""

    def build_from_readme(readme_text):
        from scripts.build_site import build_site

        config = (ROOT / "zensical.toml").read_text()
        navigation = config[config.index("nav = [") : config.index("\n]\n") + 2]
        (tmp_path / "zensical.toml").write_text(config.replace(navigation, ""))
        shutil.copytree(ROOT / "studies", tmp_path / "studies")
        (tmp_path / "docs").mkdir()
        (tmp_path / "docs/page.md").write_text("# Page\n\n## best.yaml & `co_op`\n")
        (tmp_path / "README.md").write_text(readme_text)
        return build_site(tmp_path)

    return build_from_readme


@pytest.mark.extras
def test_site_has_maths_github_anchors_and_linked_files(build_pages):
    links = "[a](docs/page.md#bestyaml--co_op) [b](studies/quickstart.yaml) [c](studies/own)"

    site_directory = build_pages(f"# Home\n\n{links} $x_1 < 2$\n")

    assert "<msub><mi>x</mi><mn>1</mn></msub>" in (site_directory / "index.html").read_text()
    assert "objective" in (site_directory / "studies/quickstart.yaml.html").read_text()
    assert "gate.py" in (site_directory / "studies/own/index.html").read_text()


@pytest.mark.extras
@pytest.mark.parametrize(
    "text", ["[a](docs/none.md)", "[a](docs/page.md#none)", "[a](studies/none.yaml)", r"$\none$"]
)
def test_site_build_fails_on_broken_link_or_formula(build_pages, text):
    with pytest.raises(SystemExit):
        build_pages(f"# Home\n\n{text}\n")
