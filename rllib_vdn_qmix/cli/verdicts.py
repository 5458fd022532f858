"""What `train` and `sweep` find when they end: which checkpoint is best, and how good it is."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rllib_vdn_qmix.analysis import MAX_STEPS
from rllib_vdn_qmix.analysis.evaluation import evaluate_episodes
from rllib_vdn_qmix.checkpoint.results import BEST
from rllib_vdn_qmix.checkpoint.storage import Folder
from rllib_vdn_qmix.cli.reports import quiet
from rllib_vdn_qmix.rllib.evaluation import evaluate
from rllib_vdn_qmix.rllib.opening import open_player
from rllib_vdn_qmix.rllib.players import RANDOM_PLAYER

# Checkpoints are chosen on the episodes of this seed, and reported on those of the seed 0.
_CHOOSING_SEED = 1_000_003
_ADVICE = (
    "Train for more --steps. Run `check` on the env, to see that rewards and observations are as "
    "you mean them. If rewards are rare, give demonstrations. If agents are punished for trying "
    "alone, use WQMIX."
)


def best_of(checkpoints: Sequence[Path], *, episodes: int) -> Path:
    """The first of those with the highest return, on the same episodes."""
    if len(checkpoints) == 1:
        return checkpoints[0]
    with quiet():
        return max(
            checkpoints, key=lambda c: evaluate(c, episodes=episodes, seed=_CHOOSING_SEED).mean
        )


def settle_best(last: Path, *, episodes: int) -> Path:
    """The best so far won on few episodes, and the `last` may not have played. Keep the better."""
    best = last.with_name(BEST)
    if Folder(best).has_manifest and _steps(best) == _steps(last):
        return best
    if not Folder(best).has_manifest or best_of([last, best], episodes=episodes) == last:
        copy_checkpoint(last, best)
    return best


def copy_checkpoint(source: Path, target: Path) -> None:
    """`target` is never a mix of two."""
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(source, partial)
    shutil.rmtree(target, ignore_errors=True)
    partial.rename(target)


def judge(checkpoint: Path, *, demonstrations: Any, episodes: int) -> tuple[float, str]:
    """Its return on fresh episodes, and words on that beside the other players'."""
    # scipy's statistics take a while to import.
    from rllib_vdn_qmix.analysis.comparison import Comparison

    others = {"random play": RANDOM_PLAYER}
    others |= {} if demonstrations is None else {"the demonstrations": demonstrations}
    with quiet():
        own = evaluate(checkpoint, episodes=episodes)
    lines = [f"{own}, at step {_steps(checkpoint):,}"]
    for name, other in others.items() if episodes > 1 else ():
        with (
            quiet(),
            open_player(
                other, None, None, {}, seed=0, episodes=episodes, host=checkpoint
            ) as playing,
        ):
            returns = evaluate_episodes(*playing, episodes, max_steps=MAX_STEPS).returns
        found = Comparison.of({name: np.array([returns]), "team": np.array([own.returns])})
        figure = f"{name}, at {found[name].mean:.4g}"
        if found["team"].verdict == "better":
            lines.append(f"  It is better than {figure}.")
        else:
            relation = "worse" if found["team"].verdict == "worse" else "no better"
            advice = _ADVICE if other is RANDOM_PLAYER else "Train for more --steps, or sweep."
            lines.append(f"  Warning: it is {relation} than {figure}. {advice}")
    return own.mean, "\n".join(lines)


def _steps(checkpoint: Path) -> int:
    return Folder(checkpoint).load("state", "experience", "env_steps")
