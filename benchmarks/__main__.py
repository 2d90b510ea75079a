"""Run the benchmarks named, or all: `python benchmarks [fitting kernels ...]`. Needs the extras `dev` and `bench`."""

import importlib
import sys

ALL = (
    "fitting",
    "two_step",
    "kernels",
    "catalogue",
    "cores",
    "simulating",
    "planning",
    "sampling",
    "diffusion",
    "strategies",
    "optimum",
    "calibration",
    "truthfulness",
    "signals",
    "library",
    "commands",
    "reading",
)

for name in sys.argv[1:] or ALL:
    print(f"\n{name}", flush=True)
    importlib.import_module(name).main()
