from tests import transcript


def test_the_diamond_runs_to_an_approved_aggregate(tmp_path):
    transcript.run_page("graph.md", tmp_path)
