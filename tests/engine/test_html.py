"""The HTML report, as a real browser reads it."""

import copy
import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support import command, rows, run_suite

HOSTILE = (
    '</td></title><img src=x onerror="document.title=1"><script>document.title=2</script>\x1b[2J{{ 7*7 }}'
)
RULE = "queue.complete.idempotent"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The reference beside a faulty target that says hostile things wherever it can."""
    directory = tmp_path_factory.mktemp("html")
    narrow = {"rules": ["queue.complete.*"], "kinds": ["model"], "fail_fast": True}
    bad = run_suite({"python": "tests.queue.mail_faults:second_complete_refused"}, **narrow)
    good = copy.deepcopy(bad) | {"verdict": "conforms"}
    good["rules"] = [row for row in good["rules"] if row["id"] != RULE]
    bad["target"] |= {"name": HOSTILE, "flags": {"harness": HOSTILE}}
    bad["problems"] = [HOSTILE]
    rows(bad, "failed")[RULE]["failure"] |= {
        "observed": HOSTILE,
        "timeline": [["A", "rename"], [HOSTILE, HOSTILE]],
    }
    for name, report in (("good", good), ("bad", bad)):
        (directory / f"{name}.json").write_text(json.dumps(report))
    assert (
        command(
            "buscheck", "report", "good.json", "bad.json", "--html", "page.html", cwd=directory
        ).returncode
        == 0
    )
    return directory / "page.html"


@pytest.fixture(scope="module")
def dom(page):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    quiet = ["quic", "gpu", "background-networking", "component-update", "sync"]
    words = [chromium, "--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    words += [f"--user-data-dir={page.parent / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    return subprocess.run(
        [*words, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout


def test_a_targets_text_stays_text(dom):
    assert "<img" not in dom and "<script" not in dom and "\x1b" not in dom
    assert re.search(r"<title>buscheck: 1\. busref", dom)
    assert html.unescape(dom).count(HOSTILE.replace("\x1b", "\\x1b")) >= 7


def test_the_matrix_has_a_cell_for_each_run_that_links_to_its_failure(dom):
    row = re.search(rf"<td><code>{RULE}</code>.*?</tr>", dom, re.DOTALL)[0]
    assert "not in its report" in row
    assert f'href="#2-{RULE}"' in row
    failure = re.search(rf'<article id="2-{RULE}".*?</article>', dom, re.DOTALL)[0]
    assert failure.partition("<details")[0].count("<li") == 4
    assert '<td class="text">rename</td><td class="text"></td>' in failure


def test_the_rules_explanation_is_folded_under_its_failure(dom):
    (folded,) = re.findall(r'<details class="why">.*?</details>\s*</article>', dom, re.DOTALL)
    assert re.search(r"busspec/agentbus/queue/completing.py:\d+", folded)
    assert re.search(r"<mark>.*IDEMPOTENT", folded)
    assert folded.count('<li class="text">complete the claim of message') == 2


def test_the_page_loads_nothing(page):
    assert not re.search(r'(src|href)="(?!#)|url\(|@import', page.read_text())


def test_a_report_is_never_written_over(page):
    done = command("buscheck", "report", "bad.json", "--html", "bad.json", cwd=page.parent)
    assert done.returncode == 2
    assert json.loads((page.parent / "bad.json").read_text())["verdict"] == "fails"
