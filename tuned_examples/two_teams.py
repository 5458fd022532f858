"""Two teams learn in one env, each with its own networks, replay and reward."""

import argparse

from rllib_vdn_qmix import VDNConfig

TEAMS = {
    "hunters": ["adversary_0", "adversary_1", "adversary_2"],
    "runners": ["agent_0", "agent_1"],
}


def main(steps: int) -> list[dict[str, float]]:
    config = VDNConfig().environment("mpe/simple_tag-v4", env_config={"num_good": 2})
    config.training(teams=TEAMS).debugging(seed=0)
    algorithm = config.reporting(min_sample_timesteps_per_iteration=steps // 4).build_algo()
    history = []
    for _ in range(4):
        returns = algorithm.train()["env_runners"]["module_episode_returns_mean"]
        history.append({team: round(returns[team], 1) for team in TEAMS})
        print(history[-1])
    return history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40_000)
    main(parser.parse_args().steps)
