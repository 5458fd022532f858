"""Moves logs into replay: once as a warm start, or round after round where there is no env."""

from collections.abc import Iterator, Mapping

import numpy as np

from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.model import TeamModel
from rllib_vdn_qmix.training.experience import Experience
from rllib_vdn_qmix.training.logs.episodes import logged_sequences
from rllib_vdn_qmix.training.logs.files import LogFiles
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Rollout
from rllib_vdn_qmix.training.settings import Settings

# A warm start makes the updates that so many sampled steps would have paid for.
WARM_START_STEPS = 10_000
_ROUND_STEPS = 250


class LogFeed:
    """`models` are those that act, by team. `fits` says whether replay holds all the logs."""

    def __init__(
        self,
        experience: Experience,
        plan: Plan,
        settings: Settings,
        models: Mapping[str, TeamModel],
    ) -> None:
        self._experience, self._plan, self._settings = experience, plan, settings
        self._models = {team: models[team] for team in experience.replays}
        self._lap: Iterator[dict[str, Sequences]] = iter(())
        self.fits = True
        self._owed_steps = 0

    def load(self) -> int:
        """Read and check all the logs, and return their steps. Replay keeps the last that fit."""
        steps = sum(map(self._store, self._read()))
        self.fits = not any(replay.dropped for replay in self._experience.replays.values())
        return steps

    def round(self, most_steps: float) -> Rollout:
        """In place of play. Logs that do not fit pass through replay at one step for each."""
        if not all(self._experience.replays.values()):
            self.load()
            self._experience.learn_at_once()
        steps = int(min(_ROUND_STEPS, most_steps))
        self._owed_steps += steps * (not self.fits)
        while self._owed_steps > 0:
            if (new := next(self._lap, None)) is None:
                self._lap = self._read()
            else:
                self._owed_steps -= self._store(new)
        return Rollout({}, [], [], [], steps, np.full(len(self._plan.info.agents), steps))

    def _read(self) -> Iterator[dict[str, Sequences]]:
        files = LogFiles(self._settings.input_)
        return logged_sequences(files, self._plan, self._settings, self._models)

    def _store(self, by_team: Mapping[str, Sequences]) -> int:
        for team, new in by_team.items():
            self._experience.store(team, new)
        return max((new.env_steps() for new in by_team.values()), default=0)
