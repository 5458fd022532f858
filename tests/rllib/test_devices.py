"""Updates away from the CPU. The tests that need a GPU are part of `make gpu-check`."""

import copy

import numpy as np
import pytest
import torch
from controls import MIXED, Cues
from jobs import Jobs, JobsInState, jobs_config
from toys import CONFIGS, Cue, assert_same_weights, box, greedy_return, make_runner, quick, train

from rllib_vdn_qmix import IndependentQConfig, QMIXConfig, Team, VDNConfig, WQMIXConfig
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.options import ModelOptions
from rllib_vdn_qmix.core.progress import START
from rllib_vdn_qmix.training.experience import Experience
from rllib_vdn_qmix.training.padding import Padder
from rllib_vdn_qmix.training.trainer import Trainer, Update, UpdateRound

TEAM = "default_policy"


class Uneven(Cue):
    """Episodes differ in length, and one agent is often away."""

    truncates = True

    def acting(self):
        if not self.t:
            self.length = self.rng.integers(1, 12)
        return self.ids if self.rng.random() < 0.6 else self.ids[:1]


class Pictures(Cue):
    seen = box(12, 12, 3, dtype=np.uint8, high=255)

    def observe(self, agent):
        return self.rng.integers(256, size=self.seen.shape, dtype=np.uint8)


def idle(observations, infos):
    return dict.fromkeys(observations, 0)


CASES = {kind.__name__: quick(kind, Uneven) for kind in CONFIGS} | {
    "own networks": quick(QMIXConfig, Uneven, share_parameters=False),
    "no memory": quick(VDNConfig, Uneven, recurrent=False, dueling=True, truncation="terminal"),
    "priorities": quick(QMIXConfig, Uneven, replay_sampler="prioritized", optimizer="rmsprop"),
    "alpha": quick(WQMIXConfig, Uneven, alpha=0.1, double_q=False, grad_clip_by="norm"),
    "bootstrap": quick(QMIXConfig, Uneven, truncation="bootstrap", max_seq_len=4),
    "stabilised": quick(IndependentQConfig, Uneven, importance_weights=True, fingerprints=True),
    "demonstrations": quick(QMIXConfig, Uneven, demonstrations=idle),
    "sets": jobs_config(QMIXConfig, Jobs),
    "sets in the state": jobs_config(WQMIXConfig, JobsInState),
    "split heads": quick(QMIXConfig, Cues, {"moves": MIXED, "length": 3}),
    "images": quick(QMIXConfig, Pictures),
}
each_case = pytest.mark.parametrize("config", CASES.values(), ids=CASES)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


def played(config):
    """A model, its settings, how far play has come, and batches that grow and then shrink."""
    torch.manual_seed(0)
    runner = make_runner(config.copy())
    settings, experience = runner.settings, Experience(runner.settings, runner.plan)
    runner.progress = experience.progress
    experience.add([runner.collect(steps=300, runners=1)[0]])
    model = make_objective(runner.plan.dims(TEAM), settings.part(ModelOptions))
    for _, moments in next(experience.rounds()).moments:
        model.observe(moments, settings)
    sampler, rng = experience.samplers[TEAM], np.random.default_rng(0)
    batches = [sampler.sample(count, START, rng) for count in (9, 21, 18, 1)]
    return model, settings, experience.progress, batches


@each_case
def test_an_update_reads_no_value_and_no_shape_depends_on_one(config):
    """Tensors on the meta device have shapes but no values, and do not mix with the CPU's."""
    model, settings, progress, batches = played(config)
    # The phase is read between rounds of updates.
    model.update_phase(settings)
    model.update_phase = lambda _: False
    team = Trainer({TEAM: model.to("meta")}, settings).teams[TEAM]
    team.show_fingerprint(progress)
    read = team.update(batches[0], progress)
    team.update_targets(progress)
    with pytest.raises(NotImplementedError, match="meta tensor"):
        read()


@each_case
def test_padding_changes_neither_the_loss_nor_the_gradient(config):
    model, settings, progress, batches = played(config)
    gradient, shapes = Trainer({TEAM: model}, settings).teams[TEAM].gradient, []
    padder = Padder(model.device)
    for batch in batches:
        found = []
        for gradient.padder in (None, padder):
            found.append([*gradient.compute(batch, progress)[1:], gradient.flat.clone()])
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)
        placed = padder.place(model.prepare(batch, settings, real_steps=1, progress=progress))
        shapes.append([tensor.shape for tensor in placed.arrays.values()])
    assert shapes[-1] == shapes[-2]
    assert len(placed.arrays["present"]) > 5 * len(batch.sequences.present)


@needs_gpu
@each_case
def test_the_gpus_losses_and_gradients_are_the_cpus_and_nobody_waits_for_it(config):
    model, settings, progress, batches = played(config)
    trainers = [Trainer({TEAM: copy.deepcopy(model).to(d)}, settings) for d in ("cpu", "cuda")]
    cpu, gpu = (trainer.teams[TEAM] for trainer in trainers)
    for batch in batches:
        expected, found = (team.gradient.compute(batch, progress) for team in (cpu, gpu))
        pairs = [*zip(found[1:], expected[1:], strict=True), (gpu.gradient.flat, cpu.gradient.flat)]
        for own, wanted in pairs:
            limit = 1e-4 * max(wanted.abs().tolist(), default=0)
            torch.testing.assert_close(own.cpu(), wanted, rtol=0, atol=limit)

    # SOAP's eigenvectors are waited for, and are next due in the 8th update.
    trainers[1].learn(UpdateRound([Update(progress, {TEAM: batch}) for batch in batches]))
    torch.cuda.set_sync_debug_mode("error")
    try:
        reads = [gpu.update(batch, progress) for batch in batches[:3]]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len({read().results["total_loss"] for read in reads}) == 3


@needs_gpu
@pytest.mark.parametrize("learners", [0, 1])
def test_a_team_learns_on_the_gpu_and_goes_on_on_the_cpu(build, tmp_path, learners):
    config = quick(WQMIXConfig, Cue, gamma=0.5)
    on_gpu = build(config.copy().learners(num_learners=learners, num_gpus_per_learner=1))
    train(on_gpu, 2000)
    assert on_gpu.on_learners(lambda learner: learner.module[TEAM].model.device.type) == ["cuda"]
    assert greedy_return(on_gpu) == 4
    path, on_cpu = on_gpu.save_to_path(tmp_path), build(config)
    on_cpu.restore_from_path(path)
    assert_same_weights(on_cpu.get_weights(), on_gpu.get_weights())
    train(on_cpu, 3000)
    assert greedy_return(on_cpu) == 4
    assert Team.from_checkpoint(path).act({"a": [0, 0, 1], "b": [1, 0, 0]})[0] == {"a": 2, "b": 0}

    on_gpu.restore_from_path(on_cpu.save_to_path(tmp_path / "back"))
    train(on_gpu, 4000)
    assert greedy_return(on_gpu) == 4


@needs_gpu
def test_a_gradient_that_is_not_finite_reaches_no_weight_on_the_gpu():
    model, settings, progress, batches = played(CASES["QMIXConfig"])
    batches[1].sequences.observations[0] = np.inf
    trainer = Trainer({TEAM: model.cuda()}, settings)
    with pytest.raises(FloatingPointError, match="has not reached the weights"):
        trainer.learn(UpdateRound([Update(progress, {TEAM: batch}) for batch in batches]))
    assert all(weights.isfinite().all() for weights in model.parameters())
