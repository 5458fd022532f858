"""Makes a trainer's updates in a second process, while the first one samples.

The trainer's state goes there and comes back with each round, through shared memory. So the first
process always holds all of it, and makes a round itself if the second is not ready, or fails. The
weights are the same either way.
"""

import contextlib
import logging
import mmap
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe

import torch
from torch import Tensor

from rllib_vdn_qmix.core.data.transfer import block_bytes, views
from rllib_vdn_qmix.core.objectives import make_objective
from rllib_vdn_qmix.core.weights import get_weights, set_weights
from rllib_vdn_qmix.training.optimizer import Learnt
from rllib_vdn_qmix.training.threads import torch_threads
from rllib_vdn_qmix.training.trainer import Trainer, UpdateRound

logger = logging.getLogger(__name__)


class SecondCore:
    """Stands in for `trainer.learn`. A round that was `begin`-ed is being made in the meantime."""

    def __init__(self, trainer: Trainer, *, threads: float) -> None:
        self._trainer, self._threads = trainer, threads
        self._begun: UpdateRound | None = None
        self._shared: list[Tensor] = []
        self._is_ready = False
        # What `close` undoes, the last first.
        held = contextlib.ExitStack()
        self.close = weakref.finalize(self, held.close)
        self._file = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._pipe, theirs = map(held.enter_context, Pipe())
        handles = theirs.fileno(), self._file.fileno()
        self.process = held.enter_context(
            subprocess.Popen(
                [sys.executable, "-Pm", __name__, *map(str, handles)],
                pass_fds=handles,
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )
        )
        held.callback(self.process.kill)
        theirs.close()

    @staticmethod
    def suits(trainer: Trainer) -> bool:
        """The user's code stays in the user's process."""
        models = [team.model for team in trainer.teams.values()]
        return os.name == "posix" and all(m.is_built_in and m.device.type == "cpu" for m in models)

    def begin(self, work: UpdateRound) -> None:
        """`learn` must follow, with the same `work`."""
        if not (self.close.alive and work.updates and self._trainer.first_update):
            return
        with self._or_alone():
            if not self._is_ready and self._pipe.poll():
                self._pipe.recv()
                self._is_ready = bool(self._shared)
                if not self._shared:
                    self._introduce(work._replace(updates=[self._trainer.first_update]))
            if self._is_ready:
                torch._foreach_copy_(self._shared, self._trainer.tensors())
                self._pipe.send((work, self._trainer.counts))
                self._begun = work

    def learn(self, work: UpdateRound) -> list[dict[str, Learnt]]:
        begun, self._begun = self._begun, None
        if work is begun:
            with self._or_alone():
                learnt, counts = self._pipe.recv()
                with self._trainer.lock:
                    torch._foreach_copy_(self._trainer.tensors(), self._shared)
                    self._trainer.counts = counts
                return learnt
        return self._trainer.learn(work)

    def _introduce(self, work: UpdateRound) -> None:
        trainer = self._trainer
        tensors = trainer.tensors()
        # Written in full, so that a full disk is an error now and no crash later.
        self._file.write(bytes(block_bytes(tensors)))
        self._file.flush()
        self._shared = _share(tensors, self._file.fileno())
        models = {name: team.model for name, team in trainer.teams.items()}
        teams = {name: (m.dims, m.options, get_weights(m)) for name, m in models.items()}
        self._pipe.send((teams, trainer.settings.for_updates(), self._threads, work))

    @contextlib.contextmanager
    def _or_alone(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError) as error:
            logger.warning("The process for updates is lost (%r). This one makes them now.", error)
            self.close()
        except BaseException:
            self.close()
            raise


def _share(tensors: list[Tensor], file: int) -> list[Tensor]:
    """Tensors like these, in that file's memory."""
    return views(torch.frombuffer(mmap.mmap(file, 0), dtype=torch.uint8), tensors)


def _serve(pipe: Connection, file: int) -> None:
    pipe.send("imported")
    teams, settings, threads, work = pipe.recv()
    models = {}
    for name, (dims, options, weights) in teams.items():
        models[name] = make_objective(dims, options)
        # The weights hold the loss's phase, which decides the layout of the trainer's tensors.
        set_weights(models[name], weights)
    trainer = Trainer(models, settings)
    with torch_threads(threads):
        # An optimizer makes its tensors in its first step.
        trainer.learn(work)
        own = trainer.tensors()
        shared = _share(own, file)
        pipe.send("ready")
        while True:
            work, trainer.counts = pipe.recv()
            torch._foreach_copy_(own, shared)
            learnt = trainer.learn(work)
            torch._foreach_copy_(shared, own)
            pipe.send((learnt, trainer.counts))


if __name__ == "__main__":
    # The first process meets a loss that is not finite again, when it makes that round itself.
    with contextlib.suppress(EOFError, ConnectionError, FloatingPointError):
        _serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
