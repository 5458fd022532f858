"""Continuous actions: what more dimensions cost, and the return after a fixed wall-clock time."""

import time

STARTED = time.time()

import argparse  # noqa: E402
import statistics  # noqa: E402
from typing import Any  # noqa: E402

from common import RandomTeam  # noqa: E402
from gymnasium import spaces  # noqa: E402
from ray import tune  # noqa: E402
from ray.rllib.algorithms.ppo import PPOConfig  # noqa: E402
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv  # noqa: E402

from rllib_vdn_qmix import QMIXConfig  # noqa: E402
from rllib_vdn_qmix.cli import cluster  # noqa: E402
from rllib_vdn_qmix.envs import mamujoco  # noqa: E402

ENVS: dict[str, dict[str, Any]] = {
    "mamujoco/Hopper-3x1": {},
    "vmas/balance": {"continuous_actions": True, "n_agents": 4, "max_steps": 100},
}


def dimensions() -> None:
    """Two agents that see 20 numbers. The two sizes are timed in turn."""

    def team(config: Any) -> RandomTeam:
        env = RandomTeam(2, 20, 40, 1, [100])
        env.action_space = spaces.Box(-1, 1, (config["size"],))
        return env

    runs = {n: QMIXConfig().environment(team, env_config={"size": n}).build_algo() for n in (2, 20)}
    times: dict[int, list[float]] = {size: [] for size in runs}
    for algorithm in runs.values():
        for _ in range(3):
            algorithm.train()
    for _ in range(8):
        for size, algorithm in runs.items():
            algorithm.experience.learn_at_once(400)
            for work in algorithm.experience.rounds():
                began = time.perf_counter()
                algorithm.learner_group.foreach_learner(lambda learner, w=work: learner.learn(w))
                times[size].append(1000 * (time.perf_counter() - began) / len(work.updates))
    for size, own in times.items():
        print(f"{size} dimensions: {statistics.median(own):.1f} ms an update")


def ppo(env: str) -> Any:
    """RLlib's defaults on one core. The agents' observations differ, so each has a policy."""
    robot = env.removeprefix("mamujoco/")
    tune.register_env("robot", lambda _: ParallelPettingZooEnv(mamujoco.make(robot, {})))
    agents = set(mamujoco.make(robot, {}).possible_agents)
    config = PPOConfig().environment("robot").env_runners(num_env_runners=0)
    config.multi_agent(policies=agents, policy_mapping_fn=lambda agent, *_, **__: agent)
    return config.evaluation(evaluation_interval=10**9, evaluation_config={"explore": False})


def race(config: Any, *, seconds: float, period: float, episodes: int) -> None:
    """Prints steps, seconds and the greedy return. Evaluation is off the clock."""
    config.evaluation(evaluation_duration=episodes)
    algorithm, off_the_clock, due = config.build_algo(), 0.0, period
    while due <= seconds:
        steps = algorithm.train()["num_env_steps_sampled_lifetime"]
        if (clock := time.time() - STARTED - off_the_clock) >= due:
            greedy = algorithm.evaluate()["env_runners"]["episode_return_mean"]
            print(int(steps), round(clock, 1), round(greedy, 1), flush=True)
            off_the_clock, due = time.time() - STARTED - clock, (clock // period + 1) * period


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["dimensions", "ours", "ppo"])
    parser.add_argument("--env", choices=ENVS, default="mamujoco/Hopper-3x1")
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--period", type=float, default=75, help="seconds between evaluations")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with cluster.connected():
        if given.part == "dimensions":
            dimensions()
        else:
            ours = QMIXConfig().environment(given.env, env_config=ENVS[given.env])
            chosen = (ppo(given.env) if given.part == "ppo" else ours).debugging(seed=given.seed)
            race(chosen, seconds=given.seconds, period=given.period, episodes=given.episodes)
