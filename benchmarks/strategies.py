"""Hidden strategies on the rat that compares two sounds, beside dynamax. Both times are CPU seconds, once compiled.

Needs PUZZLEBOX_DATA. Set DYNAMAX_PYTHON to a Python that has `dynamax` and `pandas`.
"""

import os
import subprocess
import time
from pathlib import Path

from common import fastest, row

import puzzlebox as pb


def main():
    if "PUZZLEBOX_DATA" not in os.environ:
        return
    file = Path(os.environ["PUZZLEBOX_DATA"], "rat-stimuli/trials.csv")
    trials = pb.read(file)
    row("", "seconds", "log-likelihood", "dynamax", "its best", "its worst")
    for count in (2, 3):
        model = pb.switching("random+stimulus(columns=s1 s2)+bias", strategies=count)
        seconds, fit = fastest(lambda model=model: pb.fit(model, trials), 1, time.process_time)
        theirs = []
        if "DYNAMAX_PYTHON" in os.environ:
            command = [
                os.environ["DYNAMAX_PYTHON"],
                Path(__file__).with_name("strategies_in_dynamax.py"),
                file,
                str(count),
            ]
            theirs = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-3:]
        row(f"{count} strategies", f"{seconds:.1f}", f"{fit.log_likelihood:.2f}", *theirs)


if __name__ == "__main__":
    main()
