from tests import transcript


def test_the_examples_of_the_manual(tmp_path):
    transcript.run_page("events.md", tmp_path)


def test_the_examples_of_validate(tmp_path):
    transcript.run_page("validate.md", tmp_path)
