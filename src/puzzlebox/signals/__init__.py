"""Trial-wise regressors, and which model explains a recorded signal."""

from puzzlebox.signals.exports.exporting import Export, export
from puzzlebox.signals.identifying import signal
from puzzlebox.signals.quantities import regressors
from puzzlebox.signals.signal_result import Signal

__all__ = ["Export", "Signal", "export", "regressors", "signal"]
