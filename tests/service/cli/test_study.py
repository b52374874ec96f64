import pytest

from tdstream_schemas.errors import BadInput
from tdstream_service.cli.study import study


def test_a_study_prints_its_table_and_conclusion_and_writes_a_plot_that_needs_no_network(cli, tmp_path):
    done = cli("study", "random-walk", "--runs", 20, cwd=tmp_path)
    assert "Monte Carlo, α = 0.04" in done.stdout, done.stderr
    assert "TD(0) has the smaller error after" in done.stdout
    page = (tmp_path / "tdstream-random-walk.html").read_text(encoding="utf-8")
    assert "Plotly.newPlot" in page
    assert "<script src" not in page


def test_with_no_name_the_studies_are_listed(capsys):
    study()
    assert "aliasing       States that aren't Markov" in capsys.readouterr().out


def test_a_plot_that_cannot_be_written_names_the_option(tmp_path):
    with pytest.raises(BadInput, match="--output"):
        study("random-walk", tmp_path / "absent" / "plot.html", runs=2)
