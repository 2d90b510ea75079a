import pandas as pd
from cyclopts import App

import puzzlebox as pb
from puzzlebox.cli import app, signals


def run(command, *arguments):
    App(default_command=command, default_parameter=app.default_parameter, result_action="return_value")(
        list(map(str, arguments))
    )


def test_signal_writes_what_the_library_returns(table, noisy, tmp_path, capsys):
    table.assign(signal=noisy(table["sarsa"])).to_csv(file := tmp_path / "mice.csv", index=False)
    run(signals.signal, file, "--recorded", "signal", "--at", "onset", "-o", tmp_path / "out")
    expected = pb.signal(file, recorded="signal", at="onset")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/signals.csv"), expected.table, check_dtype=False)
    assert "sarsa explains the signal best" in capsys.readouterr().out


def test_export_writes_a_file_for_each_session(table, tmp_path):
    table.assign(shown=4 * table["trial"]).to_csv(file := tmp_path / "mice.csv", index=False)
    run(signals.export, file, "--outcome", "shown", "--at-outcome", "prediction_error", "-o", tmp_path / "out")
    files = sorted((tmp_path / "out").glob("*.tsv"))
    assert len(files) == 8
    counts = pd.read_csv(files[0], sep="\t")["trial_type"].value_counts().to_dict()
    assert counts == {"outcome": 600, "outcome_prediction_error": 600}
