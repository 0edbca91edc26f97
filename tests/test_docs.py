"""The manual keeps up with the product."""

import doctest
import re
import runpy
from fnmatch import filter as matching

import pytest

from buscheck.engine import catalog
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize("name", ["rules.md", "steps.md"])
def test_a_generated_page_is_fresh(name):
    generated = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"][name]()
    assert (ROOT / "docs" / name).read_text() == generated, "run `python docs/generate.py`"


@pytest.mark.parametrize("profile", catalog.profiles())
def test_every_step_is_described(profile):
    kinds = catalog.drivers()[profile].steps
    assert [kind for kind in kinds if kind.__doc__.startswith(f"{kind.__name__}(")] == []


@each_page
def test_every_link_leads_somewhere(page):
    for path, _, heading in (
        each.partition("#") for each in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text())
    ):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if heading else []
        assert not heading or heading in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
        ]


@each_page
def test_every_rule_that_is_named_exists(page):
    names = [*catalog.rules(), *catalog.checks()]
    named = re.findall(rf"`((?:{'|'.join(catalog.profiles())})\.[a-z-]+\.[a-z*-]+)`", page.read_text())
    assert [glob for glob in named if not matching(names, glob)] == []


def test_the_specs_example_is_true():
    result = doctest.testfile(str(ROOT / "docs/spec.md"), module_relative=False)
    assert result.attempted and not result.failed


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
