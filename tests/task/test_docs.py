import re

import pytest

from busref.agentbus.task import choices
from busspec.agentbus.task import workflow
from tests import transcript
from tests.support import ROOT


def test_the_walkthrough(tmp_path):
    transcript.run_page("walkthrough.md", tmp_path)


def test_the_examples_of_the_manual(tmp_path):
    transcript.run_page("task.md", tmp_path)


def test_the_manual_has_the_table_of_the_spec():
    page = (ROOT / "docs/task.md").read_text()
    header, _, *rows = re.search(r"^\| Status \|.*\n(?:\|.*\n)+", page, re.MULTILINE)[0].splitlines()
    _, *events = (cell.strip() for cell in header.strip("|").split("|"))
    table = {}
    for row in rows:
        status, *cells = (cell.strip() for cell in row.strip("|").split("|"))
        table[status] = {
            event: status if to == "=" else to for event, to in zip(events, cells, strict=True) if to
        }
    assert table == workflow.TRANSITIONS
    assert all(f"| `{reason}` |" in page for reason in choices.REASONS)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```console\n$ echo one\ntwo\n```\n", "but printed:\none"),
        ("```sh\nfalse\necho on\n```\n", "this failed"),
    ],
)
def test_a_page_that_is_wrong_fails(tmp_path, page, complaint):
    (tmp_path / "page.md").write_text(page)
    with pytest.raises(AssertionError, match=complaint):
        transcript.run_page(tmp_path / "page.md", tmp_path)
