"""Pictures of learning curves and of explanations. These need the plot extra."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rllib_vdn_qmix.analysis.explanation import Explanation
from rllib_vdn_qmix.analysis.pictures import picture, ticker
from rllib_vdn_qmix.cli.results import Curve

_MOST_NAMED_AGENTS = 10


def draw_curves(axes: Any, curves: Mapping[str, Sequence[Curve]], *, x: str, y: str) -> None:
    """For each label, the mean of its runs and the band from the lowest to the highest.

    A run that ends early keeps its last value, and a dot marks its end.
    """
    lines = []
    for runs in curves.values():
        grid = np.unique(np.concatenate([run[0] for run in runs]))
        grid = grid[grid >= max(run[0, 0] for run in runs)]
        values = np.array([np.interp(grid, *run) for run in runs])
        lines += axes.plot(grid, values.mean(0))
        colour = lines[-1].get_color()
        axes.fill_between(grid, values.min(0), values.max(0), color=colour, alpha=0.2, linewidth=0)
        axes.plot(*np.transpose([run[:, -1] for run in runs]), ".", color=colour)
    labels = [
        f"{name} ({len(runs)} seeds)" if len(runs) > 1 else name for name, runs in curves.items()
    ]
    axes.legend(lines, labels)
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep="") if "steps" in x else "{x:g}")


def draw_explanation(explanation: Explanation, path: Path) -> None:
    """A small game is shown as its tables, and any other as curves over time."""
    if explanation.tables is not None and explanation.payoffs is not None:
        with picture(path, width=8, height=3.4 * len(explanation.tables)) as figure:
            rows = figure.subplots(len(explanation.tables), 2, squeeze=False)
            for step, (left, right) in enumerate(rows):
                both = np.array([explanation.tables[step], explanation.payoffs[step]])
                scale = {"vmin": np.nanmin(both), "vmax": np.nanmax(both)}
                _draw_table(left, both[0], explanation, step, title="learnt Q_tot", **scale)
                _draw_table(right, both[1], explanation, step, title="real payoff", **scale)
        return

    panels = {"Each agent's value": explanation.values, "Credit, dQ_tot/dQ_a": explanation.credit}
    shown = {title: series for title, series in panels.items() if series is not None}
    with picture(path, width=9, height=2.4 * (1 + len(shown))) as figure:
        top, *others = figure.subplots(1 + len(shown), sharex=True)
        series = {"Q_tot": (explanation.q_tot, "C3"), "Real return": (explanation.returns, "k")}
        if not np.allclose(explanation.returns, explanation.continued_returns):
            series["Real, plus expected\nbeyond the time limit"] = (
                explanation.continued_returns,
                "k:",
            )
        lines = {
            name: top.plot(y, style)[0] for name, (y, style) in series.items() if y is not None
        }
        top.set_ylabel(f"From here on, gamma {explanation.gamma:g}")
        top.legend(lines.values(), lines, loc="upper left", bbox_to_anchor=(1, 1))
        for axes, (title, values) in zip(others, shown.items(), strict=True):
            agents = axes.plot(values, ".-", markersize=3, linewidth=1)
            axes.set_ylabel(title)
        if len(agents) <= _MOST_NAMED_AGENTS:
            others[0].legend(
                agents, map(str, explanation.agents), loc="upper left", bbox_to_anchor=(1, 1)
            )
        others[-1].set_xlabel("Step")
        others[-1].locator_params("x", integer=True)


def _draw_table(
    axes: Any, table: np.ndarray, explanation: Explanation, step: int, *, title: str, **scale: float
) -> None:
    """The first agent picks the row and the others the column. The team's choice is framed."""
    flat = table.reshape(len(table), -1)
    axes.imshow(flat, cmap="Blues", alpha=0.6, aspect="auto", **scale)
    size = "medium" if flat.shape[1] <= 6 else "xx-small"
    for (row, column), value in np.ndenumerate(flat):
        text = "illegal" if np.isnan(value) else f"{round(value, 2) + 0:.3g}"
        axes.text(column, row, text, ha="center", va="center", size=size)
    row, column = divmod(
        np.ravel_multi_index(explanation.actions[step].clip(0), table.shape), flat.shape[1]
    )
    axes.bar(column, 0.96, 0.96, row - 0.48, fill=False, edgecolor="C3", linewidth=2)
    others = [",".join(map(str, joint)) for joint in np.ndindex(table.shape[1:])]
    axes.set_xticks(range(len(others)), others, size=size)
    axes.set(
        yticks=range(len(flat)), title=f"Step {step}: {title}", ylabel=str(explanation.agents[0])
    )
    axes.set(xlim=(-0.5, flat.shape[1] - 0.5), ylim=(len(flat) - 0.5, -0.5))
    axes.set_xlabel(", ".join(map(str, explanation.agents[1:])))
    axes.grid(False)
