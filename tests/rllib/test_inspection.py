"""evaluate, film and explain."""

import numpy as np
import pytest
from toys import Cue, Toy, quick, train

from rllib_vdn_qmix import (
    EnvError,
    IndependentQConfig,
    QMIXConfig,
    Team,
    VDNConfig,
    evaluate,
    explain,
    film,
)

PREY = {"size": 4, "num_predators": 4, "num_prey": 3, "max_cycles": 12}


class Noisy(Toy):
    def pay(self, actions):
        return super().pay(actions) | {"b": self.rng.normal()}


def saved(build, config, steps, folder):
    algorithm = build(config)
    train(algorithm, steps)
    return algorithm.save_to_path(folder)


def test_the_interval_is_students_and_endless_episodes_are_cut(build, tmp_path):
    path = saved(build, quick(VDNConfig, Noisy), 1, tmp_path)
    found = evaluate(path, episodes=10)
    margin = 2.262157 * np.std(found.returns, ddof=1) / 10**0.5
    assert found.interval == pytest.approx(np.mean(found.returns) + np.array([-margin, margin]))
    assert len(set(found.returns)) == 10
    assert found == evaluate(path, episodes=10) != evaluate(path, episodes=10, seed=1)

    endless = evaluate(path, episodes=30, env_config={"length": np.inf}, max_steps=7)
    assert (len(endless.returns), endless.cut_episodes, endless.length_mean) == (30, 30, 7)
    with pytest.raises(EnvError, match="no pictures"):
        film(path)
    with pytest.raises(ValueError, match=r"not match these 3.*observe_agent_id=False"):
        evaluate(path, env_config={"ids": "abc"})


@pytest.mark.parametrize("config_class", [VDNConfig, IndependentQConfig])
def test_values_meet_the_return_continued_beyond_the_time_limit(build, tmp_path, config_class):
    config = quick(config_class, Cue, {"truncates": True}, gamma=0.5, td_lambda=0)
    config.training(truncation="bootstrap")
    explanation = explain(saved(build, config, 3000, tmp_path))
    assert explanation.rewards.tolist() == [1, 1, 1, 1]
    assert explanation.returns.tolist() == [1.875, 1.75, 1.5, 1]
    np.testing.assert_allclose(explanation.continued_returns, 2, atol=0.15)
    assert explanation.tables is None
    if config_class is VDNConfig:
        np.testing.assert_allclose(explanation.values.sum(1), explanation.q_tot, atol=1e-5)
        assert (explanation.credit == 1).all()
    else:
        np.testing.assert_allclose(explanation.values, 2, atol=0.4)
        assert explanation.q_tot is explanation.credit is None


def test_credit_is_the_slope_of_q_tot_and_payoffs_are_the_games(build, tmp_path):
    config = quick(QMIXConfig, "vdn_qmix/two_step-v0", epsilon=1, td_lambda=0)
    explanation = explain(path := saved(build, config, 5000, tmp_path))
    np.testing.assert_allclose(explanation.payoffs, [[[6.93] * 2, [7.92] * 2], [[0, 1], [1, 8]]])
    np.testing.assert_allclose(explanation.tables, explanation.payoffs, atol=0.5)
    assert explanation.q_tot[1] == pytest.approx(explanation.tables[1, 1, 1], abs=1e-4)
    assert explanation.actions[1].tolist() == [1, 1]

    # Raising the values of both agents a little raises Q_tot by their credit times as much.
    team, seen = Team.from_checkpoint(path), dict.fromkeys(explanation.agents, np.eye(3)[0])
    cell, step = tuple(explanation.actions[0]), 0.01
    before = team.joint_q(seen)[cell]
    team.model.online.agents[0].output.bias.data += step / team.model.value_scaler.scale
    assert (team.joint_q(seen)[cell] - before) / step == pytest.approx(
        explanation.credit[0].sum(), rel=0.02
    )


def test_a_film_shows_each_step_and_absent_agents_have_no_values(build, tmp_path):
    config = quick(VDNConfig, "vdn_qmix/predator_prey-v0", PREY | {"punishment": 0})
    path = saved(build, config, 2000, tmp_path)
    explanation = next(s for seed in range(9) if 10 in (s := explain(path, seed=seed)).rewards[:-1])
    assert np.isnan(explanation.values[-1]).sum() == (explanation.actions[-1] == -1).sum() == 2

    frames = film(path)
    assert len(frames) - 1 == len(explain(path).rewards) == evaluate(path, episodes=1).length_mean
    centres = frames[0][14::28, 14::28].reshape(-1, 3).tolist()
    assert (centres.count([31, 119, 180]), centres.count([255, 127, 14])) == (4, 3)
