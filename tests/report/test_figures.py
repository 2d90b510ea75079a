import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import puzzlebox as pb
from puzzlebox.cli import main
from puzzlebox.report.page import Picture, Section, Table, Text, render
from puzzlebox.results.wording import number


@pytest.fixture(scope="module")
def description():
    """Two subjects who choose `$a^$` on 3 and on 1 of every 4 trials."""
    choices = ["$a^$", "$a^$", "$a^$", "<b>"] * 10 + ["$a^$", "<b>", "<b>", "<b>"] * 10
    return pb.describe(pd.DataFrame({"subject": np.arange(80) // 40, "choice": choices, "reward": np.arange(80) % 3}))


@pytest.mark.parametrize("suffix", ["svg", "pdf"])
def test_a_figure_draws_the_data_on_the_given_axes_and_saves(description, suffix, tmp_path):
    before, ax = dict(mpl.rcParams), Figure().subplots()
    assert pb.figures.choice_shares(description, ax) is ax
    assert sorted(ax.lines[0].get_ydata()) == [0.25, 0.25, 0.75, 0.75]
    ax.figure.savefig(tmp_path / f"shares.{suffix}")
    assert (tmp_path / f"shares.{suffix}").stat().st_size > 1000
    assert dict(mpl.rcParams) == before


def test_a_figure_that_the_data_cannot_give_says_why(description):
    with pytest.raises(pb.PuzzleboxError, match="two steps"):
        pb.figures.two_step_stays(description, Figure().subplots())


def test_text_stays_text_everywhere_on_a_page(description):
    picture = Picture.drawn(lambda ax: pb.figures.choice_shares(description, ax), '"><b>')
    blocks = [
        Text("<b> q-learning <b>"),
        Text("<b>", "code"),
        Table(pd.DataFrame({"<b>": ["a_<b>"], '"': ["<b>"]})),
        picture,
    ]
    page = render("<b>", "<b>", [Section("One", "<b>", blocks)], "<b>")
    assert "<b>" not in page
    assert ">$a^$</text>" in page


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.5, "0.500"), (-12.34, "\N{MINUS SIGN}12.3"), (999.7, "1,000"), (123, "123"), (-0.0, "0"), (np.nan, "")],
)
def test_numbers_are_rounded_for_reading(value, text):
    assert number(value) == text


def test_reproduce_writes_a_gallery_and_fails_with_a_check(tmp_path, monkeypatch):
    from puzzlebox.phenomena import baird_star, near

    def run(seed, figure):
        figure.subplots().semilogy([1, 1000])
        return [near("right", 1.0, 1.0), near("wrong", 2.0, 1.0)]

    monkeypatch.setattr(baird_star, "run", run)
    assert main(["reproduce", "baird-star", "-o", str(tmp_path)]) == 1
    assert pd.read_csv(tmp_path / "reproductions.csv")["holds"].tolist() == [True, False]
    assert (tmp_path / "baird-star.svg").exists()
    page = (tmp_path / "gallery.html").read_text(encoding="utf-8")
    assert "mathdefault" not in page
    assert "1 of 2 checks hold" in page
    assert "Some checks fail: baird-star" in page
