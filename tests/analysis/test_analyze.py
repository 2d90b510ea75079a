import json
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from confounds import STUDIES

import puzzlebox as pb
from puzzlebox.analysis.candidates import candidates_for
from puzzlebox.analysis.probing import part_of, standard_task
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.cli import main


def coins(share, subjects=10, trials=300, seed=0):
    generator, size = np.random.default_rng(seed), subjects * trials
    choices = np.where(generator.random(size) < share, "a", "b")
    return pd.DataFrame(
        {"subject": np.arange(size) // trials, "choice": choices, "reward": generator.integers(0, 2, size)}
    )


def test_it_names_the_model_that_made_the_data(analysis):
    assert analysis.model == "q-learning+forgetting"
    assert analysis.mechanisms.present == ["learning", "forgetting"]
    assert "forgetting" in analysis.answer[0]
    means = analysis.group.query("term == 'mean'").set_index("parameter")
    for name in ("learning_rate", "forgetting_rate"):
        assert means.at[name, "lower"] < 0.4 < means.at[name, "upper"]
    assert not analysis.check.table["fails"].any()
    assert analysis.remarks == {}
    assert "could not be" not in analysis.html


def test_the_subject_who_chose_at_random_is_marked(analysis):
    doubtful = analysis.parameters.query("status != 'ok'")
    assert doubtful["subject"].astype(str).tolist() == ["10"]
    assert "crosses mark the 1 of 10" in analysis.html


def test_the_folder_holds_the_tables_and_loads_as_a_fit(analysis, learners, tmp_path):
    analysis.save(tmp_path)
    expected = [
        "mechanisms",
        "comparison",
        "parameters",
        "group",
        "trials",
        "summary",
        "checks",
        "recovery",
        "confusion",
    ]
    assert {"report.html", "run.json", *(f"{name}.csv" for name in expected)} <= {f.name for f in tmp_path.iterdir()}
    loaded = pb.load(tmp_path)
    assert loaded.model == analysis.model
    assert pb.log_likelihood(loaded.model, learners, loaded.parameters) == pytest.approx(loaded.log_likelihood)
    with pytest.raises(pb.PuzzleboxError, match="earlier result"):
        analysis.save(tmp_path)


def test_a_label_stays_text(analysis):
    assert "<script" not in analysis.html
    assert "&lt;script&gt;alert(1)" in analysis.html


@pytest.mark.parametrize(
    ("share", "model", "headline"),
    [(0.5, "random", "not shown, nor is any other"), (0.7, "random+bias", "a fixed preference")],
)
def test_coins_are_reported_as_coins(share, model, headline):
    result = pb.analyze(coins(share, seed=1))
    assert result.model == model
    assert headline in result.answer[0]
    assert headline in result.html
    assert "could not be" not in result.html


def test_a_drug_that_changes_only_habit_is_reported_so():
    result = pb.analyze(STUDIES["drug-on-habit"](np.random.default_rng(0)).table, effect="drug")
    assert result.answer[0].endswith("The predictor drug[treated vs placebo] raises kernel_weight.")
    assert {"lapse", "initial_value"} <= {*result.mechanisms.table.query("mechanism == 'effect'")["parameter"]}
    assert result.model == "q-learning+choice-kernel"
    assert "may be standing in" not in result.html
    assert "What the predictors move" in result.html
    assert "could not be" not in result.html


def test_the_winner_of_a_list_is_not_called_a_mechanism():
    table = STUDIES["habit"](np.random.default_rng(0)).table
    result = pb.analyze(table, model=["q-learning", "q-learning+forgetting"])
    assert result.model == "q-learning+forgetting"
    assert "forgetting" not in result.answer[0]
    assert "does not declare habit" in " ".join(result.answer)


def test_subjects_who_never_stray_are_no_evidence_of_learning():
    result = pb.analyze(coins(1.0, subjects=3, trials=50), model="q-learning", options=["a", "b"])
    assert "cannot tell learning from a fixed preference" in result.answer[0]


class NotANumber(pb.Model):
    weight = pb.pull("anything")

    def preferences(self, trial):
        return jnp.log(-jnp.ones(self.n_options)) * self.weight


class Mistyped(pb.Model):
    def preferences(self, trial):
        return self.missing


def test_models_that_fail_are_left_out_with_their_reasons(learners):
    result = pb.analyze(learners, model=["q-learning", "hybrid", NotANumber, Mistyped], fix={"learning_rate": 0.4})
    assert result.comparison["model"].tolist() == ["q-learning", "random"]
    assert set(result.left_out) == {"hybrid", "NotANumber", "Mistyped"}
    assert "not a number" in result.left_out["NotANumber"]
    assert "missing" in result.left_out["Mistyped"]
    assert result.fit.names == ["inverse_temperature"]
    assert "Mistyped was left out" in result.html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "q-lerning"}, "q-learning"),
        ({"model": "q-learning", "fix": {"learning_rat": 0.1}}, "learning_rate"),
        ({"model": "q-learning", "fix": {"learning_rate": 2}}, "between 0 and 1"),
        ({"task": "concurrent-vi"}, "continuous time"),
    ],
)
def test_a_mistake_in_the_options_is_an_error(learners, options, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.analyze(learners, **options)


def test_events_are_checked_by_rescaling_and_other_sections_say_why_not(operant_analysis):
    assert set(operant_analysis.comparison["model"]) == {"constant-rate", "transition-rate"}
    assert len(operant_analysis.rescaling.table) == 2
    assert operant_analysis.recovery is None
    assert "could not be" not in operant_analysis.html
    assert "Recovery was not tested. The schedule is unknown" in operant_analysis.html


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("two-step", "hybrid"),
        ("go-no-go", "q-learning+pavlovian+bias+lapse"),
        ("bandit(full_feedback=True)", "q-learning+counterfactual"),
        ("baited", "local-matching"),
        ("iowa-gambling", "orl"),
    ],
)
def test_candidates_suit_the_task(task, expected):
    data = pb.read(pb.simulate("random", task, subjects=4, trials=100, seed=0))
    names = [model.name for model in candidates_for(data, []).models]
    assert names[0] == "random"
    assert expected in names


def test_the_assumed_two_step_task_has_the_transitions_of_the_data():
    task, sentence = standard_task(pb.read(pb.simulate("random", "two-step(common=0.8)", subjects=8, seed=0)))
    assert task.common == 0.8
    assert "assumed" in sentence


def test_a_large_design_is_cut_to_whole_first_sessions():
    data = pb.read(coins(0.5, 60, 2000).assign(session=np.arange(120_000) // 500 % 4))
    part, remark = part_of(data)
    assert part.table.groupby("subject", observed=True)["session"].unique().map(list).tolist() == [[0, 1]] * 30
    assert "60 of the 240 sessions" in remark


def test_the_command_picks_a_free_folder_and_records_itself(learners, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    learners[learners["subject"] == "5"].to_csv("one.csv", index=False)
    (tmp_path / "puzzlebox-report").mkdir()
    assert main(["analyze", "one.csv", "--model", "q-learning"]) == 0
    printed = capsys.readouterr().out
    assert "Read 1 subject" in printed
    assert "q-learning predicts these data best" in printed
    run = json.loads((tmp_path / "puzzlebox-report-2/run.json").read_text())
    assert run["invocation"] == "puzzlebox analyze one.csv --model q-learning"
    assert run["invocation"] in (tmp_path / "puzzlebox-report-2/report.html").read_text(encoding="utf-8")
    assert not list((tmp_path / "puzzlebox-report").iterdir())


def test_the_commands_check_and_search_save_their_tables(learners, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learners.to_csv("all.csv", index=False)
    assert main(["check", "all.csv", "--model", "random", "--copies", "19", "-o", "checked"]) == 0
    assert pd.read_csv("checked/checks.csv").set_index("statistic").at["win_stay", "fails"]
    assert main(["search", "all.csv", "--part", "forgetting", "-o", "searched"]) == 0
    assert pd.read_csv("searched/search.csv").set_index("part").at["forgetting", "kept"]


@pytest.mark.slow
def test_the_example_is_labelled_and_its_model_found():
    result = pb.analyze()
    assert result.model == "q-learning+forgetting"
    assert "These data are simulated" in result.html


@pytest.mark.slow
def test_it_finds_the_pavlovian_bias(real_data):
    result = pb.analyze(real_data / "people-go-nogo/trials.csv")
    assert result.group.query("parameter == 'pavlovian_weight' and term == 'mean'")["lower"].item() > 0


@pytest.mark.slow
def test_the_mice_forget(real_data):
    assert "forgetting" in pb.analyze(real_data / "mice-baited/trials.csv").mechanisms.present


def test_a_small_steady_lead_does_not_beat_a_simpler_model():
    simple, larger = "q-learning", "q-learning+perseveration"
    comparison = pb.compare([simple, larger], pb.simulate(simple, "reversal", subjects=6, trials=40))
    table = comparison.table.sort_values("n_parameters", ascending=False)

    def chosen(lead):
        clusters = comparison.clusters.assign(**{larger: comparison.clusters[simple] + lead / 6})
        models = {name: pb.model(name) for name in ("random", simple, larger)}
        return Ranking(replace(comparison, table=table, clusters=clusters), models, ["random"]).chosen

    assert [chosen(4), chosen(6)] == [simple, larger]
