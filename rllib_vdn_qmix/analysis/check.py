"""What random play shows of an env."""

import textwrap
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_vdn_qmix.core.explorers import RANDOM
from rllib_vdn_qmix.core.heads import Heads, real_actions
from rllib_vdn_qmix.training.plan import Plan
from rllib_vdn_qmix.training.rollout import Outcome
from rllib_vdn_qmix.training.sampler import Behaviour, Sampler


@dataclass(frozen=True, kw_only=True)
class EnvReport:
    """What `check_env` found. Print it.

    Attributes:
        masked_agents: Those that had an action masked at some step.
        absent_agents: Those that did not act at some step.
        teams_paid_alike: Those in which the env handed every agent the same reward at every step.
        episodes: The episodes that ended within the steps played.
        replay_bytes: What a full replay of `replay_steps` steps takes.
    """

    plan: Plan
    masked_agents: list[Any]
    absent_agents: list[Any]
    teams_paid_alike: list[str]
    episodes: list[Outcome]
    steps_played: int
    replay_steps: int
    replay_bytes: int

    @property
    def teams(self) -> dict[str, tuple[Any, ...]]:
        return {name: team.agents for name, team in self.plan.teams.items()}

    def __str__(self) -> str:
        info = self.plan.info
        alike: dict[str, list[Any]] = {}
        for agent, codec in self.plan.codecs.items():
            features, seen = (
                codec.features,
                textwrap.shorten(str(info.observation_spaces[agent]), 90),
            )
            parts = f", with {len(features.images)} image(s)" if features.images else ""
            for one in features.sets:
                count, first = one.count or "any number of", one.first_action
                picked = "" if first is None else f", picked by the actions from {first} on"
                parts += f"\n  of which a set of {count} members of {one.size}{picked}"
            text = (
                f"  sees {seen} as {features.size} {features.dtype} numbers{parts}\n"
                f"  acts in {codec.actions.space}: {_describe_heads(codec.actions.heads)}"
            )
            alike[text] = [*alike.get(text, []), agent]
        ends = f"none ended in {self.steps_played} steps; training cuts them into sequences"
        if self.episodes:
            lengths = [episode.length for episode in self.episodes]
            terminated = sum(episode.terminated for episode in self.episodes)
            ends = (
                f"{terminated} terminated and {len(lengths) - terminated} truncated, after "
                f"{min(lengths)} to {max(lengths)} steps; random play returns "
                f"{np.mean([episode.returns.sum() for episode in self.episodes]):.3g}"
            )
        state = (
            "none; mixers read all observations joined"
            if info.state_space is None
            else info.state_space
        )
        return "\n".join(
            [
                self.plan.describe(),
                *(f"Agents {agents}\n{text}" for text, agents in alike.items()),
                f"Action masks: {self.masked_agents or 'none seen'}",
                f"Sometimes absent: {self.absent_agents or 'nobody'}",
                f"Global state: {textwrap.shorten(str(state), 90)}",
                f"Episodes: {ends}",
                str(self.plan.copies),
                *map(self._describe_pay, self.teams_paid_alike),
                f"Replay: {self.replay_bytes / 2**20:,.1f} MiB for {self.replay_steps:,} steps",
            ]
        )

    def _describe_pay(self, team: str) -> str:
        count = len(self.teams[team])
        return (
            f"Rewards: all agents of {team!r} always got the same one, and returns add them up. If "
            f"that is one team reward, handed to each, returns are {count} times the team's: "
            f"return it as one number, or divide it by {count}."
        )


def _describe_heads(heads: Heads) -> str:
    words = Counter(f"{head.count} {'levels' if head.ordered else 'actions'}" for head in heads)
    if len(heads) == 1:
        return next(iter(words))
    return "split heads, " + " and ".join(f"{count} of {what}" for what, count in words.items())


def inspect_env(sampler: Sampler, *, steps: int) -> EnvReport:
    """Play `steps` steps in the sampler's first env, and then one in all."""
    rollout = sampler.play_steps(steps, Behaviour(RANDOM), num_envs=1)
    sampler.play_steps(1, Behaviour(RANDOM))
    settings = sampler.settings
    plan, masked, absent, row_bytes = sampler.plan, [], [], 0.0
    paid_alike: list[str] = []
    for name, played in rollout.sequences.items():
        real = real_actions(plan.dims(name).heads)
        for index, agent in enumerate(plan.teams[name].agents):
            present = played.present[played.is_step, index]
            legal = played.action_mask[played.is_step, index]
            masked += [agent] * bool((legal[present] != real[index]).any())
            absent += [agent] * (not present.all())
        rewards = played.rewards[played.is_step]
        if rewards.shape[1] > 1 and rewards.any() and (rewards == rewards[:, :1]).all():
            paid_alike += [name] * (not sampler.envs.splits_reward)
        row_bytes += played.nbytes / played.env_steps()
    replay_steps = min(
        settings.replay_capacity_steps, int(settings.replay_capacity_bytes / max(row_bytes, 1))
    )
    return EnvReport(
        plan=plan,
        masked_agents=masked,
        absent_agents=absent,
        teams_paid_alike=paid_alike,
        episodes=rollout.outcomes,
        steps_played=rollout.steps,
        replay_steps=replay_steps,
        replay_bytes=int(replay_steps * row_bytes),
    )
