"""What a comparison allows one to conclude."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from puzzlebox.analysis.candidates import ignores_reward
from puzzlebox.inference.comparison import Comparison


@dataclass(frozen=True, eq=False)
class Ranking:
    """A comparison, with its baseline and any ceilings, which are yardsticks and cannot win."""

    comparison: Comparison
    baseline: str
    ceilings: tuple[str, ...] = ()

    @cached_property
    def rules(self) -> list[str]:
        """The models that can win, best first."""
        return [name for name in self.comparison["model"] if name not in self.ceilings]

    @property
    def best(self) -> str:
        """The one that predicted best."""
        return self.rules[0]

    @cached_property
    def unbeaten(self) -> list[str]:
        """Those that no other clearly out-predicts, best first. The best is always one."""
        return [name for name in self.rules if not any(self.beats(other, name) for other in self.rules)]

    @cached_property
    def chosen(self) -> str:
        """The unbeaten model with the fewest parameters; among equals one that ignores reward, and then the best."""
        sizes = self.comparison.table.set_index("model")["n_parameters"]
        return min(self.unbeaten, key=lambda name: (sizes[name], not ignores_reward(name)))

    def beats(self, model: str, other: str) -> bool:
        """Whether the 95% interval of the gap between two models lies above 0."""
        return self.comparison.gap(model, other)[2]

    @cached_property
    def parts(self) -> pd.DataFrame:
        """What a part is worth, from every pair of candidates that differ in that part alone."""
        pieces, rows = {name: set(name.split("+")) for name in self.rules}, []
        for model, larger in pieces.items():
            for without, smaller in pieces.items():
                if smaller < larger and len(added := larger - smaller) == 1:
                    rows.append((added.pop(), without, model, *self.comparison.gap(model, without)))
        return pd.DataFrame(rows, columns=["part", "added_to", "model", "gain", "standard_error", "clear"])

    def above_baseline(self) -> pd.Series:
        """For each subject with held-out data, whether the chosen model predicts them better than the baseline."""
        scores = self.comparison.by_subject
        return scores[self.chosen] > scores[self.baseline]
