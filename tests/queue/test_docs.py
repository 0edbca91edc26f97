import re
import subprocess
import sys

from tests.support import ROOT, command


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_commands_of_the_manual(tmp_path):
    script = f'set -e; busref() {{ "$0" -m busref "$@"; }}\n{block("queue.md", "sh")}'
    done = subprocess.run(
        ["bash", "-c", script, sys.executable], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "---\nAdd a login form.\n" in done.stdout and '"processed": 1' in done.stdout


def test_the_python_of_the_manual(git_repository):
    subprocess.run([sys.executable, "-c", block("queue.md", "python")], cwd=git_repository, check=True)
    assert len(list(git_repository.glob(".agent-bus/inbox/antigravity/processed/*.md"))) == 1


def test_the_guides_first_harness_is_incomplete_and_not_blamed(tmp_path):
    (tmp_path / "my_harness.py").write_text(block("harness.md", "python"))
    done = command(
        "buscheck", "run", "--python", "my_harness:Harness", "--budget", "quick", "--jobs", 1, cwd=tmp_path
    )
    assert done.returncode == 3
    assert "Incomplete" in done.stdout


def test_a_step_with_an_unknown_form_is_refused_with_the_known_ones(tmp_path):
    (steps := tmp_path / "steps.json").write_text(
        '{"model": "queue", "steps": [{"op": "save", "form": "blah"}]}'
    )
    done = command("buscheck", "replay", steps)
    assert done.returncode == 2
    assert 'no form "blah"' in done.stderr and "a message in UTF-16" in done.stderr
