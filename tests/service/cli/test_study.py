import pytest

from tdstream_schemas.errors import BadInput
from tdstream_service.cli.study import study


def test_a_study_prints_its_table_and_conclusion_and_writes_a_plot_that_needs_no_network(
    capsys, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    study("random-walk", runs=20)
    output = " ".join(capsys.readouterr().out.split())
    assert "Monte Carlo, α = 0.04" in output
    assert "TD(0) has the smaller error after" in output
    page = (tmp_path / "tdstream-random-walk.html").read_text(encoding="utf-8")
    assert "Plotly.newPlot" in page
    assert "<script src" not in page


def test_with_no_name_the_studies_are_listed(capsys):
    study()
    assert "aliasing       States that aren't Markov" in capsys.readouterr().out


def test_a_plot_that_cannot_be_written_names_the_option(tmp_path):
    with pytest.raises(BadInput, match="--output"):
        study("random-walk", tmp_path / "absent" / "plot.html", runs=2)
