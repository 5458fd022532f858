"""Options that contradict each other, or that would have no effect beside another."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from rllib_vdn_qmix.core.data.samplers import REPLAY_SAMPLERS
from rllib_vdn_qmix.core.explorers import EXPLORERS
from rllib_vdn_qmix.core.mixers import MIXERS, Mixer, mixer_class
from rllib_vdn_qmix.core.networks.default import DefaultAgentNetwork
from rllib_vdn_qmix.core.objectives import OBJECTIVES, needs_state
from rllib_vdn_qmix.core.options import get_default_hidden_sizes
from rllib_vdn_qmix.training.settings import Settings

# What the default "auto" resolves to where the option has no effect. Writing that out is valid.
_RESOLVED_DEFAULTS: dict[str, list[Any]] = {
    "conservatism": [0],
    "epsilon": [0],
    "fcnet_hiddens": [get_default_hidden_sizes(is_continuous) for is_continuous in (False, True)],
    "mixer_init": ["random"],
    "mixer_observes_time": [False],
}


def check_combinations(
    settings: Settings, defaults: Settings, *, algorithm: str, allowed: Collection[str] = ()
) -> None:
    """`defaults` are those of the `algorithm`. The options `allowed` need have no effect."""
    if settings.objective != defaults.objective:
        raise ValueError(
            f"The objective of {algorithm} is {defaults.objective!r}. Leave it out, and choose the "
            "algorithm that has the one you want."
        )
    if (settings.weighting is None) != (defaults.weighting is None):
        wanted = "'optimistic' or 'central'" if defaults.weighting else "left out, or use WQMIX"
        raise ValueError(f"For {algorithm}, weighting must be {wanted}.")
    if OBJECTIVES[settings.objective].central_mixer and settings.mixer is None:
        raise ValueError(f"{algorithm} needs a mixer. For none, use IndependentQ.")
    if defaults.mixer is None and settings.mixer is not None:
        raise ValueError("IndependentQ has no mixer. Use VDN or QMIX, or leave mixer out.")
    if settings.mixer is not None and settings.team_reward == "own":
        raise ValueError("A mixer needs one team reward: team_reward='own' is for IndependentQ.")
    for names, reason in _without_effect(settings, algorithm):
        for name in names:
            default_values = [getattr(defaults, name), *_RESOLVED_DEFAULTS.get(name, [])]
            is_default = _plain(getattr(settings, name)) in _plain(default_values)
            if not is_default and name not in allowed:
                raise ValueError(f"{name} has no effect {reason}. Remove it.")


def _without_effect(settings: Settings, algorithm: str) -> Iterator[tuple[list[str], str]]:
    yield _unread(OBJECTIVES[settings.objective], OBJECTIVES.values()), f"in {algorithm}"
    yield (
        _unread(mixer_class(settings), [Mixer, *MIXERS.values()]),
        f"with mixer={settings.mixer!r}",
    )
    # The automatic explorer is epsilon-greedy, with or without count-based episodes.
    explorer = EXPLORERS.get(settings.explorer, EXPLORERS["epsilon_greedy"])
    yield _unread(explorer, EXPLORERS.values()), f"with explorer={settings.explorer!r}"
    yield (
        _unread(REPLAY_SAMPLERS[settings.replay_sampler], REPLAY_SAMPLERS.values()),
        f"with replay_sampler={settings.replay_sampler!r}",
    )
    if settings.mixer != "qmix" or settings.hypernet_layers == 1:
        yield ["mixer_init"], "unless mixer='qmix' and hypernet_layers=2"
    if not needs_state(settings):
        yield ["mixer_observes_time"], "without a mixer that reads the state"
    if network := settings.agent_network:
        reason = f"unless {network.__name__} heeds it, and lists it in its `reads`"
        yield _unread(network, [DefaultAgentNetwork]), reason
    if settings.mixer is not None:
        yield ["fingerprints", "importance_weights"], "outside IndependentQ"
    if settings.mixer == "qmix" and settings.hypernet_layers == 1:
        yield ["hypernet_embed_dim"], "with hypernet_layers=1"
    if settings.optimizer == "rmsprop":
        yield ["adam_epsilon"], "with optimizer='rmsprop'"
    else:
        yield ["rmsprop_alpha", "rmsprop_epsilon"], "unless optimizer='rmsprop'"
    if not settings.is_advised:
        yield ["conservatism"], "without demonstrations or logs"
    if settings.train_batch_sequences:
        yield ["train_batch_size"], "beside train_batch_sequences"


def _plain(value: Any) -> Any:
    """Tune's own records turn tuples into lists."""
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value


def _unread(chosen: Any, alternatives: Iterable[Any]) -> list[str]:
    reads = chosen.reads if chosen else ()
    return [name for other in alternatives for name in other.reads if name not in reads]
