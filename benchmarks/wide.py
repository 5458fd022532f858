"""Each feature through each interface, small and large, with QMIX's defaults on noise."""

import argparse
import gc
import re
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import RandomTeam
from gymnasium import spaces
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import MeanStdFilter

from rllib_vdn_qmix import QMIXConfig, Team, TeamPolicy, evaluate
from rllib_vdn_qmix.cli import cluster


class Noise(RandomTeam):
    """What is not given is as in simple_spread. With `seen`, there is no state."""

    def __init__(
        self,
        _: Any,
        agents: int = 3,
        observation: int = 18,
        actions: Any = 5,
        steps: int = 25,
        seen: spaces.Space | None = None,
        members: int = 0,
    ) -> None:
        super().__init__(agents, observation, 54, 1, [steps])
        self.action_space = spaces.Discrete(actions) if isinstance(actions, int) else actions
        self.fixed = None
        if seen is not None:
            self.observation_space, self.state = seen, None
            self.fixed = seen.sample(mask=(members, None)) if members else seen.sample()

    def _observe(self) -> dict:
        return super()._observe() if self.fixed is None else dict.fromkeys(self.agents, self.fixed)


class EachStep(RLlibCallback):
    def on_episode_step(self, *, episode: Any, **_: Any) -> None:
        episode.custom_data["rewards"] = episode.get_rewards(-1)


def _images(side: int) -> dict[str, Any]:
    return {"agents": 4, "seen": spaces.Box(0, 255, (side, side, 3), np.uint8)}


_SET = spaces.Sequence(spaces.Box(0, 1, (6,)), stack=True)
ENVS: dict[str, dict[str, Any]] = {
    **{f"{n} agents": {"agents": n} for n in (2, 30, 300)},
    **{f"Episodes of {n:,} steps": {"steps": n} for n in (10, 10_000)},
    **{f"{n:,} actions": {"actions": n} for n in (1000, 10_000)},
    **{f"{n:,} numbers observed": {"observation": n} for n in (1000, 10_000)},
    **{f"Four images of {n}x{n}x3": _images(n) for n in (26, 84)},
    **{f"Sets of {n}": {"seen": _SET, "members": n} for n in (10, 100)},
    **{f"{n} split heads": {"actions": spaces.MultiDiscrete([7] * n)} for n in (4, 40)},
}
PIPELINES: dict[str, dict[str, Any]] = {
    "Nothing special": {},
    "A callback at each step": {"callbacks": EachStep},
    "A connector": {"env_to_module_connector": lambda *_: MeanStdFilter(multi_agent=True)},
}


def measured[Result](action: Callable[[], Result]) -> tuple[Result, float, float]:
    """Its result, its seconds, and the MiB by which the process grew at most."""

    def mib(key: str) -> float:
        return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before, start = mib("VmRSS"), time.perf_counter()
    return action(), time.perf_counter() - start, mib("VmHWM") - before


def begun(config: QMIXConfig) -> Any:
    algorithm = config.debugging(seed=0, log_level="ERROR").build_algo()
    algorithm.train()
    return algorithm


def row(name: str, sizes: dict[str, Any], options: dict[str, Any], folder: str) -> str:
    create = partial(Noise, **sizes)
    config = QMIXConfig().environment(create).training(store_buffer_in_checkpoints=True)
    algorithm, seconds, mib = measured(lambda: begun(config.update_from_dict(options)))
    saving = measured(lambda: algorithm.save_to_path(folder))[1]
    algorithm.stop()
    opener = TeamPolicy if "env_to_module_connector" in options else Team
    team, (observations, _) = opener.from_checkpoint(folder), create(None).reset()
    memory = team.act(observations)[1]
    acting = min(timeit.repeat(lambda: team.act(observations, memory), number=5, repeat=5)) / 5
    episodes = max(1000 // sizes.get("steps", 25), 1)
    playing = measured(lambda: evaluate(folder, create, episodes=episodes))[1]
    playing /= episodes * sizes.get("steps", 25)
    times = f"{1e3 * saving:.0f} | {1e3 * acting:.2f} | {1e3 * playing:.2f}"
    return f"| {name} | {seconds:.1f} | {mib:,.0f} | {times} |"


def logs(rows: int, folder: str) -> str:
    """Two agents, in episodes of 25 steps."""
    rng, index, path = np.random.default_rng(0), np.arange(rows), f"{folder}/{rows}.parquet"
    columns = {
        "episode": index // 50,
        "step": index // 2 % 25,
        "agent": index % 2,
        "observation": pa.FixedSizeListArray.from_arrays(rng.random(18 * rows, np.float32), 18),
        "action": rng.integers(5, size=rows),
        "reward": rng.normal(size=rows),
        "terminated": index // 2 % 25 == 24,
        "truncated": np.zeros(rows, bool),
    }
    pq.write_table(pa.table(columns), path)
    config = QMIXConfig().offline_data(input_=path)
    config.environment(observation_space=spaces.Box(0, 1, (18,)), action_space=spaces.Discrete(5))
    _, seconds, mib = measured(lambda: begun(config))
    return f"| Logs of {rows:,} rows | {seconds:.1f} | {mib:,.0f} | | | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the cases' names")
    only = re.compile(parser.parse_args().only)
    cases = [(name, {}, options) for name, options in PIPELINES.items()]
    cases += [(name, sizes, {}) for name, sizes in ENVS.items()]
    print("| Case | First iteration, s | MiB | Save, ms | `act`, ms | `evaluate`, ms a step |")
    print("|---|---|---|---|---|---|")
    with cluster.connected(), tempfile.TemporaryDirectory() as folder:
        row("Warming up", {}, {}, f"{folder}/first")
        for index, case in enumerate(cases):
            if only.search(case[0]):
                print(row(*case, f"{folder}/{index}"), flush=True)
        for rows in (100_000, 1_000_000) if only.search("Logs") else ():
            print(logs(rows, folder), flush=True)


if __name__ == "__main__":
    main()
