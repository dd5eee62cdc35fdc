"""The structure that docs/architecture.md describes, and the links in the manual."""

import ast
import re
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORY = REPOSITORY_ROOT / "lcrst_tracker"
MARKDOWN_PATHS = [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]


@pytest.fixture(scope="module")
def syntax_trees():
    return {path: ast.parse(path.read_text()) for path in PACKAGE_DIRECTORY.glob("*/**/*.py")}


def iter_imported_modules(path, tree):
    package = ".".join(path.parent.relative_to(REPOSITORY_ROOT).parts)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), package)


def list_anchors(markdown_path):
    headings = re.findall(r"^#+ (.*)", markdown_path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_packages_import_only_those_below_them_in_the_documented_table(syntax_trees):
    page = (REPOSITORY_ROOT / "docs" / "architecture.md").read_text()
    layers = re.findall(r"^\| `(\w+)/` \|", page, re.MULTILINE)
    violations = []
    for path, tree in syntax_trees.items():
        layer = path.relative_to(PACKAGE_DIRECTORY).parts[0]
        forbidden = ["testbed", "training", "benchmarks"]
        forbidden += [f"lcrst_tracker.{name}" for name in layers[: layers.index(layer)]]
        if layer != "ros":
            forbidden += ["rclpy", "tf2_ros", "lcrst_tracker.msg"]
        for module in iter_imported_modules(path, tree):
            if ".".join(module.split(".")[:2]) in forbidden or module.split(".")[0] in forbidden:
                violations.append(f"{path.relative_to(PACKAGE_DIRECTORY)} imports {module}")
    assert violations == []


def test_public_class_names_are_unique(syntax_trees):
    counts = Counter(
        node.name
        for tree in syntax_trees.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_relative_links_lead_to_existing_files_and_headings():
    broken_links = []
    for path in MARKDOWN_PATHS:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", path.read_text()):
            file_name, _, anchor = link.partition("#")
            target = path.parent / file_name if file_name else path
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{path.name}: {link}")
    assert broken_links == []
