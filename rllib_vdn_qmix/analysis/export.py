"""The agent networks as ONNX, with a description that is enough to run them."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rllib_vdn_qmix.checkpoint.team import Team
from rllib_vdn_qmix.core.heads import value_shape
from rllib_vdn_qmix.core.masks import best_legal
from rllib_vdn_qmix.core.networks.inputs import AgentInputs
from rllib_vdn_qmix.envs.spaces.codec import AgentCodec
from rllib_vdn_qmix.envs.spaces.observations import Flattener

OLDEST_OPSET = 18
_INPUTS = {
    "observation": "the agent's observation parts at their offsets, zeros elsewhere",
    "action_mask": "true for each legal action; false beyond the agent's own actions",
    "last_action": "the agent's previous `action` output; -1 at the start of an episode",
    "agent_index": "the agent's `agent_index` in this file",
    "memory": "the agent's previous `next_memory` output; zeros at the start of an episode",
}
_OUTPUTS = {
    "action": "the best legal action, as an index in the agent's `actions`, or one per head",
    "q_values": "the agent's own values, in the units of training",
    "next_memory": "to be kept for the agent's next turn",
}


class _Greedy(nn.Module):
    def __init__(self, inputs: AgentInputs, agent: nn.Module) -> None:
        super().__init__()
        self.inputs, self.agent = inputs, agent

    def forward(
        self,
        observation: Tensor,
        action_mask: Tensor,
        last_action: Tensor,
        index: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        # A network of one head may be part of a team that has several.
        last = last_action.reshape(index.shape[0], -1) if self.inputs.is_split else last_action
        values, memory = self.agent(*self.inputs(observation, last, index), memory)
        values = values.reshape(-1, *action_mask.shape[1:])
        return best_legal(values, action_mask), values, memory.clone()


def export_onnx(
    team: Team, export_dir: Any, *, opset: int | None, connectors: Sequence[tuple[str, Any]] = ()
) -> None:
    """Write `model.json`, and `model.onnx` or, for several networks, `model_<i>.onnx`."""
    if opset is not None and opset < OLDEST_OPSET:
        raise ValueError(
            f"ONNX opset {opset} cannot be written: torch exports {OLDEST_OPSET} and later. Ask "
            "for one of those, or leave the opset out."
        )
    try:
        import onnxscript  # noqa: F401
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "Exporting needs the onnx extra: pip install onnx onnxscript"
        ) from None
    # It warns of every torchvision operator that it lacks, and none is needed.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    folder, model = Path(export_dir), team.model
    folder.mkdir(parents=True, exist_ok=True)
    description: dict[str, Any] = {
        "format": "rllib-vdn-qmix-onnx",
        "version": 1,
        "models": {},
        "agents": [],
    }
    for number, (network, inputs) in enumerate(
        zip(model.dims.networks, model.agent_inputs, strict=True)
    ):
        name = f"model_{number}.onnx" if len(model.dims.networks) > 1 else "model.onnx"
        features = inputs.dims.observation
        shape = value_shape([inputs.dims.heads])
        example = (
            torch.zeros(3, features.size + 2 * features.growth),
            torch.ones(3, *shape, dtype=torch.bool),
            torch.zeros(3, *shape[:-1], dtype=torch.int64),
            torch.zeros(3, dtype=torch.int64),
            torch.zeros(3, model.memory_size),
        )
        shapes: list[dict[int, Any]] = [{0: "agents"} for _ in example]
        if features.growth:
            shapes[0][1] = (
                features.growth * torch.export.Dim("slots", min=1) + features.size - features.growth
            )
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _Greedy(inputs, model.online.agents[number]).eval(),
                example,
                input_names=list(_INPUTS),
                output_names=list(_OUTPUTS),
                dynamic_shapes=shapes,
                opset_version=opset,
                verbose=False,
            )
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # It holds stack traces, with this machine's paths.
        program.save(folder / name, external_data=False)
        described = {
            key: {
                "shape": ["agents", *tensor.shape[1:]],
                "dtype": tensor.numpy().dtype.name,
                "is": text,
            }
            for (key, text), tensor in zip(_INPUTS.items(), example, strict=True)
        }
        if features.growth:
            described["observation"]["shape"] = ["agents", "columns"]
        description["models"][name] = {"inputs": described, "outputs": _OUTPUTS}
        for index, member in enumerate(network.members):
            codec = team.blueprint.plan.codecs[team.agents[member]]
            description["agents"].append(
                {"id": codec.agent, "model": name, "agent_index": index, **_describe(codec)}
            )
    if connectors:
        description["connectors"], names = connectors, [name for name, _ in connectors]
        warnings.warn(
            f"The ONNX model reads what the connectors {names} put out, so apply them first. "
            "model.json holds their statistics.",
            stacklevel=3,
        )
    text = json.dumps(description, indent=1, default=lambda value: np.asarray(value).tolist())
    (folder / "model.json").write_text(text, encoding="utf-8")


def _describe(codec: AgentCodec) -> dict[str, Any]:
    described, table = {"observation": _parts(codec.flattener)}, codec.actions
    if len(table.heads) == 1:
        described["actions"] = table.each(np.arange(table.shape[-1]))
    else:
        described["heads"] = list(table.values)
        described["action_parts"] = _action_parts(table.space)
    if sequences := codec.flattener.sequences:
        described["sequences"] = [
            {
                "path": leaf.path,
                "offset": leaf.columns.start,
                "stride": codec.features.growth,
                "member": _parts(member),
            }
            for leaf, member in sequences
        ]
    return described


def _action_parts(space: Any) -> list[dict[str, Any]]:
    """The arrays of an action, which the heads fill in this order."""
    return [
        {"path": path, "shape": part.shape, "dtype": str(part.dtype)}
        for path, part, _ in Flattener(space).leaves
    ]


def _parts(flattener: Flattener) -> list[dict[str, Any]]:
    parts = []
    for path, space, columns in flattener.leaves:
        part: dict[str, Any] = {
            "path": path,
            "offset": columns.start,
            "size": columns.stop - columns.start,
        }
        if isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            part["one_hot"] = {"counts": np.ravel(counts), "starts": np.ravel(space.start)}
        parts.append(part)
    return parts
