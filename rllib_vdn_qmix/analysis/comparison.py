"""Players side by side, on the same episodes."""

import csv
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

type Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Standing:
    """One player in a `Comparison`. Intervals are of 95%.

    Those of `mean` and `difference` are Student's, and count the spread between training seeds too.

    Attributes:
        runs: The number of training seeds; 1 for a single checkpoint or a rule.
        mean: The mean return.
        difference: From the first player, episode by episode; None for that one.
        iqm: The interquartile mean of the seeds' mean returns; None for one seed.
        iqm_interval: By a percentile bootstrap over the seeds.
        returns: For each seed, each episode's return.
    """

    runs: int
    mean: float
    interval: Interval
    difference: float | None
    difference_interval: Interval | None
    iqm: float | None
    iqm_interval: Interval | None
    returns: list[list[float]]

    @property
    def verdict(self) -> str:
        """Beside the first player: "better", "worse" or "no clear difference"."""
        if self.difference_interval is None:
            return ""
        low, high = self.difference_interval
        return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


class Comparison(dict[str, Standing]):
    """What `compare` found: a `Standing` by each player's name. Print it."""

    @classmethod
    def of(cls, returns: Mapping[str, np.ndarray]) -> Comparison:
        """From each player's returns [training seeds, episodes]."""
        found, first = cls(), next(iter(returns.values()))
        for name, own in returns.items():
            is_first, means = not found, own.mean(1)
            gaps = own.mean(0) - first.mean(0)
            found[name] = Standing(
                runs=len(own),
                mean=float(own.mean()),
                interval=_interval(own.mean(0), means),
                difference=None if is_first else float(gaps.mean()),
                difference_interval=None if is_first else _interval(gaps, means, first.mean(1)),
                iqm=float(_iqm(means)) if len(own) > 1 else None,
                iqm_interval=_bootstrap(means) if len(own) > 1 else None,
                returns=own.tolist(),
            )
        return found

    def __str__(self) -> str:
        lines, width = [], max(map(len, self))
        for name, own in self.items():
            line = f"{name:{width}}  {own.mean:.4g} {_span(own.interval)}"
            if own.iqm_interval:
                line += f", IQM of {own.runs} seeds {own.iqm:.4g} {_span(own.iqm_interval)}"
            if ends := own.difference_interval:
                line += f", difference {own.difference:+.4g} {_span(ends)}: {own.verdict}"
            lines.append(line)
        first, own = next(iter(self.items()))
        head = f"Mean returns of {len(own.returns[0])} episodes, with 95% intervals."
        return "\n".join([f"{head} Differences are from {first}.", *lines])

    def write_table(self, path: Any) -> None:
        """As CSV. A name that a spreadsheet might run or convert gets an apostrophe before it."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", encoding="utf-8-sig", newline="") as file:
            table = csv.writer(file)
            ends = [
                f"{name}{end}"
                for name in ("mean", "difference", "iqm")
                for end in ("", "_low", "_high")
            ]
            table.writerow(["player", "seeds", "episodes", *ends, "verdict"])
            for name, own in self.items():
                figures = [
                    own.mean, *own.interval,
                    own.difference, *(own.difference_interval or (None, None)),
                    own.iqm, *(own.iqm_interval or (None, None)),
                ]  # fmt: skip
                text = name if name[:1].isalpha() else f"'{name}"
                table.writerow([text, own.runs, len(own.returns[0]), *figures, own.verdict])

    def draw(self, path: Any) -> None:
        """The means beside the differences, as PNG, SVG or PDF. It needs the plot extra."""
        from rllib_vdn_qmix.analysis.pictures import picture

        with picture(Path(path), width=9, height=1.3 + 0.45 * len(self)) as figure:
            left, right = figure.subplots(1, 2, sharey=True)
            for row, own in enumerate(self.values()):
                colour = f"C{row}"
                left.plot(np.mean(own.returns, 1), [row] * own.runs, "|", color=colour)
                for axes, middle, ends in [
                    (left, own.mean, own.interval),
                    (right, own.difference, own.difference_interval),
                ]:
                    if ends:
                        axes.plot(ends, [row] * 2, "-", middle, row, "o", color=colour)
            left.set_yticks(range(len(self)), list(self))
            left.set(xlabel="Mean return, 95% interval", ylim=(len(self) - 0.5, -0.5))
            right.axvline(0, color="k", linewidth=1)
            right.set_xlabel(f"Difference from {next(iter(self))}")


def _interval(by_episode: np.ndarray, *by_seed: np.ndarray) -> Interval:
    """Around the mean of `by_episode`. Errors add up, with Welch's degrees of freedom."""
    samples = [sample for sample in (by_episode, *by_seed) if len(sample) > 1]
    variances = np.array([stats.sem(sample) ** 2 for sample in samples])
    mean, margin = float(by_episode.mean()), 0.0
    if total := variances.sum():
        freedom = 1 / ((variances / total) ** 2 / [len(sample) - 1 for sample in samples]).sum()
        margin = float(stats.t.ppf(0.975, freedom) * math.sqrt(total))
    return mean - margin, mean + margin


def _iqm(scores: np.ndarray, axis: int = -1) -> Any:
    return stats.trim_mean(scores, 0.25, axis=axis)


def _bootstrap(scores: np.ndarray) -> Interval:
    found = stats.bootstrap((scores,), _iqm, method="percentile", vectorized=True, rng=0)
    low, high = found.confidence_interval
    return float(low), float(high)


def _span(interval: Interval) -> str:
    return "({:.4g} to {:.4g})".format(*interval)
