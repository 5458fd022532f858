"""Which checkpoints a folder of results holds, and which of them it stands for."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from rllib_vdn_qmix.checkpoint.errors import CheckpointError, NewerFormatError
from rllib_vdn_qmix.checkpoint.storage import MANIFEST, Folder

BEST = "best"
_CHECKPOINTS = "checkpoint_[0-9]*"


def checkpoints_in(trial: Path) -> list[Path]:
    """The numbered ones, whole or not."""
    return list(trial.glob(f"{_CHECKPOINTS}/"))


def trial_checkpoints(path: Any) -> list[Any]:
    """Each trial's best, or else its newest whole one; `path` if it is no folder of results."""
    if not isinstance(path, (str, Path)) or "://" in str(path):
        return [path]
    if (path := Path(path).expanduser()).joinpath(MANIFEST).exists():
        return [path]
    if (path / BEST / MANIFEST).exists() and newest_whole([path / BEST]):
        return [path / BEST]
    trials = defaultdict(list)
    saved = {file.parent for file in path.glob(f"**/[!.]*/{MANIFEST}")}
    for found in saved.union(path.glob(f"**/{_CHECKPOINTS}/")):
        trials[found.parent].append(found)
    return [newest_whole(own) or max(own) for _, own in sorted(trials.items())] or [path]


def find_checkpoint(path: Any) -> Any:
    """That of the one trial."""
    first, *others = found = trial_checkpoints(path)
    if others:
        names = ", ".join(str(checkpoint.parent) for checkpoint in found)
        raise CheckpointError(f"{path} holds several trials. Give one: {names}")
    return first


def newest_whole(checkpoints: list[Path]) -> Path | None:
    """The best counts as the newest. It says so if one had to be passed over."""
    passed_over = []
    for checkpoint in sorted(checkpoints, key=lambda path: (path.name == BEST, path), reverse=True):
        try:
            Folder(checkpoint).check()
        except NewerFormatError:
            raise
        except CheckpointError:
            passed_over.append(checkpoint.name)
            continue
        if passed_over:
            names = ", ".join(passed_over)
            print(f"{names}: incomplete or damaged. Using {checkpoint}", file=sys.stderr)
        return checkpoint
    return None
