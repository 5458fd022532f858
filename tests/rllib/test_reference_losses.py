"""The losses and gradients of the authors' own code, through the learner that training uses."""

import json
from pathlib import Path

import numpy as np
import pytest
from batches import VARIANTS, A, N, O, S, episode
from gymnasium import spaces
from toys import Toy, box, make_runner

from rllib_vdn_qmix import (
    IndependentQConfig,
    MixerDims,
    ModelOptions,
    QMIXConfig,
    QPLEXConfig,
    VDNConfig,
    WQMIXConfig,
)
from rllib_vdn_qmix.core.data.batch import Batch
from rllib_vdn_qmix.core.data.sequences import Sequences
from rllib_vdn_qmix.core.mixers.qplex import DuplexMixer
from rllib_vdn_qmix.core.progress import START
from rllib_vdn_qmix.training.trainer import Update, UpdateRound

REFERENCE, QPLEX = (
    json.loads((Path(__file__).parents[1] / f"data/{name}.json").read_text())
    for name in ("losses", "qplex_loss")
)
TEAM = "default_policy"
MIXER = {"mixing_embed_dim": 4, "hypernet_embed_dim": 6, "mixer_observes_time": False}
WEIGHTED = MIXER | {"central_embed_dim": 7, "alpha": REFERENCE["alpha"]}
SETUPS = {
    "independent": (IndependentQConfig, {}),
    "vdn": (VDNConfig, {}),
    "qmix": (QMIXConfig, MIXER),
    "weighted_ow": (WQMIXConfig, WEIGHTED),
    "weighted_cw": (WQMIXConfig, WEIGHTED),
}


class Shapes(Toy):
    ids, seen, moves = tuple(range(N)), box(O), spaces.Discrete(A)

    def state(self):
        return np.zeros(S)


def by_layer(tensors):
    layers = {}
    for key, tensor in tensors.items():
        layer, name = key.split(".")
        layers.setdefault(layer, {})[name] = tensor
    return layers


def in_our_layout(theirs, prefix, side):
    """One value function's tensors under this package's names, which merge some first layers."""
    agent, mixer = by_layer(theirs[f"{side}agent"]), by_layer(theirs.get(f"{side}mixer", {}))

    def joined(*layers):
        return {
            k: np.concatenate([mixer[layer][k] for layer in layers]) for k in ("weight", "bias")
        }

    layers = {
        f"agents.0.{k}": agent[v]
        for k, v in [("dense.0", "input"), ("gru", "gru"), ("output", "output")]
    }
    if mixer and side:
        first = np.array(mixer["layer1"]["weight"])
        mixer = mixer | {"of_state": mixer["layer1"] | {"weight": first[:, :S]}}
        layers["mixer.from_state"] = joined("of_state", "value_hidden")
        layers["mixer.from_values"] = {"weight": first[:, S:]}
        for index, name in enumerate(["layer2", "layer3", "output"]):
            layers[f"mixer.layers.{index}.1"] = mixer[name]
    elif mixer:
        layers["mixer.hyper"] = joined("w1_hidden", "w2_hidden", "value_hidden", "b1")
        layers |= {"mixer.w1.1": mixer["w1_output"], "mixer.w2.1": mixer["w2_output"]}
    if mixer:
        layers["mixer.value.1"] = mixer["value_output"]
    return {
        f"{prefix}.{layer}.{name}": np.float32(tensor)
        for layer, tensors in layers.items()
        for name, tensor in tensors.items()
    }


def learning_side(theirs):
    central = in_our_layout(theirs, "central", "central_") if "central_agent" in theirs else {}
    return in_our_layout(theirs, "online", "") | central


def learn(config, weights):
    """The gradients, and the results of an update, on the reference's episodes."""
    config.environment(Shapes).training(
        gamma=REFERENCE["gamma"], td_lambda=0, truncation="bootstrap"
    )
    config.training(fcnet_hiddens=[8], memory_size=8)
    config.training(layer_norm=False, scale_inputs=False, scale_rewards=False)
    learner = config.build_learner(spaces=make_runner(config).get_spaces())
    module = learner.module[TEAM]
    module.set_state(module.get_state() | weights)
    batch = Sequences.join(
        [
            episode(
                observations=one["obs"],
                state=one["state"],
                action_mask=one["action_mask"],
                actions=one["actions"],
                rewards=np.outer(one["reward"], [1, 0, 0]),
                terminated=one["terminated"],
            )
            for one in REFERENCE["episodes"]
        ]
    )

    learner.trainer.teams[TEAM].gradient.compute(Batch(batch))
    found = {
        n: p.grad.numpy().copy() for n, p in module.model.named_parameters() if p.requires_grad
    }
    _, metrics = learner.learn(UpdateRound([Update(START, {TEAM: Batch(batch)})]))
    results = learner.metrics.peek_results(metrics)[TEAM]
    norm = results["gradients_default_optimizer_global_norm"]
    return found, results | {"loss": results["total_loss"], "gradient_norm": norm}


@pytest.mark.parametrize("name", SETUPS)
def test_loss_and_gradients_match_the_authors(name):
    config_class, options = SETUPS[name]
    expected, weights = REFERENCE["expected"][name], REFERENCE["weights"]
    online, target = (
        {k: side[k] for k in expected["gradients"]}
        for side in (weights["online"], weights["target"])
    )
    trailing = in_our_layout(target, "target", "central_" if "weighted" in name else "")
    config = config_class().training(**VARIANTS[name], **options)
    found, results = learn(config, learning_side(online) | trailing)

    wanted = learning_side(expected["gradients"])
    assert found.keys() == wanted.keys()
    for key, gradient in wanted.items():
        np.testing.assert_allclose(
            found[key], gradient, rtol=0, atol=1e-5 * expected["gradient_norm"]
        )
    for key in expected.keys() - {"gradients"}:
        assert results[key] == pytest.approx(expected[key], rel=1e-5)


HEADS, WIDTH = 2, 6
# The authors have a small network for each of these. Ours are two wide ones, which hold them all.
BY_STATE = ["v", "w", "key0", "key1", "agent0", "agent1"]
HIDDEN = WIDTH * len(BY_STATE)
QPLEX_OPTIONS = {"attention_heads": HEADS, "attention_layers": 3, "hypernet_embed_dim": HIDDEN}


def qplex_blocks():
    """For each of their layers and its part of the input: our layer, and its rows and columns."""
    whole = slice(None)
    outputs = {"v": [0] * N, "w": 1 + np.arange(N)}
    for head in range(HEADS):
        outputs[f"key{head}"] = [1 + N + head]
        outputs[f"agent{head}"] = 1 + N + HEADS + head + HEADS * np.arange(N)
        own = WIDTH * head + np.arange(WIDTH)
        yield f"action{head}_0", slice(S), "from_state", HIDDEN + own, range(S)
        yield f"action{head}_0", slice(S, None), "from_actions", own, range(N * A)
        yield f"action{head}_1", whole, "action_layers.0.1", own, own
        yield f"action{head}_2", whole, "by_action.1", head + HEADS * np.arange(N), own
    for index, name in enumerate(BY_STATE):
        own, is_deep = WIDTH * index + np.arange(WIDTH), name not in ("v", "w")
        yield f"{name}_0", whole, "from_state", own, range(S)
        if is_deep:
            yield f"{name}_1", whole, "state_layers.0.1", own, own
        yield f"{name}_{1 + is_deep}", whole, "by_state.1", outputs[name], own


def qplex_weights(side):
    mixer = DuplexMixer(MixerDims(N, A, S), ModelOptions(**QPLEX_OPTIONS))
    ours = {name: np.zeros(tensor.shape, np.float32) for name, tensor in mixer.state_dict().items()}
    theirs = by_layer(QPLEX["weights"][side])
    for name, inputs, layer, rows, columns in qplex_blocks():
        weight = np.array(theirs[name]["weight"])[:, inputs]
        np.add.at(ours[f"{layer}.weight"], np.ix_(rows, columns), weight)
        if layer != "from_actions":
            np.add.at(ours[f"{layer}.bias"], rows, theirs[name]["bias"])
    # Their v and w have one layer less, and our w and keys are offset by 1.
    ours["state_layers.0.1.weight"][: 2 * WIDTH, : 2 * WIDTH] = np.eye(2 * WIDTH)
    ours["by_state.1.bias"][1 : 1 + N + HEADS] -= 1
    agents = in_our_layout({"agent": REFERENCE["weights"][side]["agent"]}, side, "")
    return agents | {f"{side}.mixer.{name}": tensor for name, tensor in ours.items()}


def test_qplexs_loss_and_gradients_match_the_authors():
    expected, config = QPLEX["expected"], QPLEXConfig().training(**QPLEX_OPTIONS)
    config.training(mixer_observes_time=False)
    found, results = learn(config, qplex_weights("online") | qplex_weights("target"))
    assert results["loss"] == pytest.approx(expected["loss"], rel=1e-5)

    pairs = [
        (found[name], gradient)
        for name, gradient in learning_side({"agent": expected["gradients"]["agent"]}).items()
    ]
    theirs = by_layer(expected["gradients"]["mixer"])
    for name, inputs, layer, rows, columns in qplex_blocks():
        ours = found[f"online.mixer.{layer}.weight"][np.ix_(rows, columns)]
        pairs.append((ours, np.array(theirs[name]["weight"])[:, inputs]))
        if layer != "from_actions":
            pairs.append((found[f"online.mixer.{layer}.bias"][rows], theirs[name]["bias"]))
    assert np.linalg.norm(np.concatenate([np.ravel(wanted) for _, wanted in pairs])) == (
        pytest.approx(expected["gradient_norm"], rel=1e-5)
    )
    for ours, wanted in pairs:
        np.testing.assert_allclose(ours, wanted, rtol=0, atol=1e-5 * expected["gradient_norm"])
