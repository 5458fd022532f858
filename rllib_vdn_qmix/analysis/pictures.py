"""Figures in the project's style. These need the plot extra."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

try:
    import matplotlib
    from matplotlib import ticker as ticker
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise ModuleNotFoundError("Pictures need the plot extra: pip install matplotlib") from None

_STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": "small",
}


@contextlib.contextmanager
def picture(path: Path, *, width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches, that is saved in the format that `path` names."""
    with matplotlib.rc_context(_STYLE):
        yield (figure := Figure((width, height), layout="constrained"))
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=100, format=path.suffix[1:].lower() or "png")
