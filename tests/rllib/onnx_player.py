"""Plays recorded episodes with each exported folder given, going by its model.json alone."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime


def first_inputs(description, agent, own):
    inputs = description["models"][agent["model"]]["inputs"]
    feed = {name: np.zeros([1, *kind["shape"][1:]], kind["dtype"]) for name, kind in inputs.items()}
    feed["agent_index"][0], feed["last_action"][0] = agent["agent_index"], -1
    feed["action_mask"][0, : len(agent["actions"])] = own.get("action_mask", 1)
    for part in agent["observation"]:
        (key,), start = part["path"], part["offset"]
        if "one_hot" in part:
            feed["observation"][0, start + own[key]] = 1
        else:
            feed["observation"][0, start : start + part["size"]] = np.ravel(own[key])
    return feed


for folder in map(Path, sys.argv[1:]):
    description = json.loads((folder / "model.json").read_text())
    sessions = {name: onnxruntime.InferenceSession(folder / name) for name in description["models"]}
    chosen = []
    for episode in pickle.loads((folder / "episodes.pkl").read_bytes()):
        kept = {}
        for observations in episode:
            chosen.append({})
            for agent in description["agents"]:
                if (name := agent["id"]) in observations:
                    feed = first_inputs(description, agent, observations[name]) | kept.get(name, {})
                    action, _, memory = sessions[agent["model"]].run(None, feed)
                    kept[name] = {"last_action": action, "memory": memory}
                    chosen[-1][name] = agent["actions"][action[0]]
    print(json.dumps(chosen))
assert not {"ray", "rllib_vdn_qmix", "torch"} & sys.modules.keys()
