"""Results as text, as JSON and as GIFs."""

import contextlib
import json
import sys
from collections.abc import Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rich.console import Console
from rich.table import Table

from rllib_vdn_qmix.analysis.explanation import Explanation

_FRAME_MS, _LAST_FRAME_MS = 120, 1000
_WIDEST_FRAME = 480


def quiet() -> contextlib.AbstractContextManager:
    """Whatever an env prints must not get among the results."""
    return contextlib.redirect_stdout(sys.stderr)


def as_json(result: Any) -> str:
    """Dataclasses become their fields. NaN, which JSON lacks, becomes null."""
    text = json.dumps(
        result,
        default=lambda value: vars(value) if is_dataclass(value) else np.asarray(value).tolist(),
    )
    return json.dumps(json.loads(text, parse_constant=lambda _: None))


def print_explanation(explanation: Explanation) -> None:
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    mixed = explanation.credit is not None
    console.print(f"For each agent: its value{' (and its credit, dQ_tot/dQ_a)' * mixed}.")
    heads = ["Step", "Reward", "Return", *["Q_tot"] * mixed, *map(str, explanation.agents)]
    table = Table(*heads, box=None)
    for step, values in enumerate(explanation.values):
        cells = [_number(value) for value in values]
        totals = [explanation.rewards[step], explanation.returns[step]]
        if explanation.credit is not None and explanation.q_tot is not None:
            totals.append(explanation.q_tot[step])
            credits = map(_number, explanation.credit[step])
            cells = [f"{v} ({c})" if v else "" for v, c in zip(cells, credits, strict=True)]
        table.add_row(str(step), *map(_number, totals), *cells)
    console.print(table)
    if explanation.tables is not None and explanation.payoffs is not None:
        with np.printoptions(precision=2, suppress=True):
            for step, (learnt, real) in enumerate(
                zip(explanation.tables, explanation.payoffs, strict=True)
            ):
                console.print(f"\nStep {step}, learnt Q_tot:\n{learnt}\nReal payoff:\n{real}")


def write_gif(frames: Sequence[np.ndarray], path: Path) -> None:
    first, *others = images = [Image.fromarray(frame) for frame in frames]
    for image in images:
        image.thumbnail((_WIDEST_FRAME, _WIDEST_FRAME))
    durations = [*[_FRAME_MS] * len(others), _LAST_FRAME_MS]
    path.parent.mkdir(parents=True, exist_ok=True)
    first.save(path, "GIF", save_all=True, append_images=others, duration=durations, loop=0)


def _number(value: Any) -> str:
    return " ".join("" if np.isnan(one) else f"{one:.3g}" for one in np.ravel(value))
