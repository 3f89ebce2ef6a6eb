"""Build the manual as a site in build/site. A broken link, anchor or formula is an error.

Zensical serves one directory, but the pages link to the README and to other files in the
repository. So the pages and everything that they link to are first copied to build/pages, at their
paths in the repository.
"""

import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

from latex2mathml.converter import convert

ROOT = Path(__file__).resolve().parents[1]
PAGE_DIRECTORY = "build/pages"  # This and the next must equal the paths in zensical.toml.
SITE_DIRECTORY = "build/site"
LINK_TARGET_PATTERN = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+(?=[)#])")
FORMULA_PATTERN = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
FUNCTION_NAME_PATTERN = re.compile(r"<mi>[a-z]{2,}</mi>(?=<m[in]>)")  # As in `cos x`.
# A browser would download these files, so each is shown on a page of its own.
LANGUAGES_BY_SUFFIX = {"": "text", ".txt": "text", ".py": "python", ".yaml": "yaml"} | {
    suffix: suffix[1:] for suffix in (".c", ".csv", ".h", ".json", ".toml")
}
EXCLUDE_FROM_SEARCH = "---\nsearch: {exclude: true}\n---\n"


def get_page_path(path: Path) -> Path:
    """Return the path under which the site has the file or directory `path`."""
    if path.is_dir():
        return path / "index.md"
    return path.with_name(f"{path.name}.md") if path.suffix in LANGUAGES_BY_SUFFIX else path


def render_markdown(path: Path) -> str | None:
    """Return the page for a file or directory, or None for a file that is served unchanged."""
    if path.is_dir():
        names = sorted(child.name for child in path.glob("[!._]*"))
        return f"{EXCLUDE_FROM_SEARCH}# {path.name}/\n\n" + "".join(
            f"- [`{name}`]({name})\n" for name in names
        )
    if language := LANGUAGES_BY_SUFFIX.get(path.suffix):
        text = path.read_text(encoding="utf-8").rstrip()
        return f"{EXCLUDE_FROM_SEARCH}# `{path.name}`\n\n````{language}\n{text}\n````\n"
    return path.read_text(encoding="utf-8") if path.suffix == ".md" else None


def copy_with_link_targets(path: Path, root: Path) -> None:
    """Copy `path` to the page directory, and recursively the files that it links to."""
    destination = root / PAGE_DIRECTORY / get_page_path(path).relative_to(root)
    if destination.exists():
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    text = render_markdown(path)
    if text is None:
        shutil.copyfile(path, destination)
        return
    destination.touch()  # Ends the recursion if a link leads back here.
    directory = get_page_path(path).parent

    def copy_link_target(match: re.Match[str]) -> str:
        target = (directory / match[0]).resolve()
        if not (target.exists() and target.is_relative_to(root)):
            sys.exit(f"{path}: the link target {match[0]} is not in the repository")
        copy_with_link_targets(target, root)
        return get_page_path(target).relative_to(directory, walk_up=True).as_posix()

    parts = re.split(r"(^```.*?^```)", text, flags=re.MULTILINE | re.DOTALL)
    parts[::2] = [LINK_TARGET_PATTERN.sub(copy_link_target, part) for part in parts[::2]]
    destination.write_text("".join(parts), encoding="utf-8")


def convert_formulas(page: Path) -> None:
    """Replace the LaTeX in an HTML page by MathML, which browsers show without a script."""

    def convert_formula(match: re.Match[str]) -> str:
        tag, latex = match.groups()
        latex = re.sub(r"\\arg(?![a-z])", r"\\operatorname{arg}", latex)  # latex2mathml lacks it.
        mathml = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
        if command := re.search(r"\\[a-zA-Z]+", mathml):
            sys.exit(f"{page}: unknown command {command[0]} in the formula {latex}")
        mathml = FUNCTION_NAME_PATTERN.sub(r'\g<0><mspace width="0.17em"/>', mathml)
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    text = page.read_text(encoding="utf-8")
    page.write_text(FORMULA_PATTERN.sub(convert_formula, text), encoding="utf-8")


def build_site(root: Path) -> Path:
    """Build the site of the repository at `root`, and return its directory."""
    shutil.rmtree(root / PAGE_DIRECTORY, ignore_errors=True)
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        copy_with_link_targets(page, root)
    shutil.copy(Path(__file__).with_name("site.css"), root / PAGE_DIRECTORY)
    command = [sys.executable, "-m", "zensical", "build", "--strict", "--clean"]
    if status := subprocess.run(command, cwd=root).returncode:
        sys.exit(status)
    for page in (root / SITE_DIRECTORY).rglob("*.html"):
        convert_formulas(page)
    return root / SITE_DIRECTORY


if __name__ == "__main__":
    site_directory = build_site(ROOT).relative_to(ROOT)
    print(f"To read it, run: python -m http.server --bind 127.0.0.1 --directory {site_directory}")
