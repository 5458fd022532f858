"""A mixer of your own, which solves the two-step game where VDN's sum cannot."""

import torch

from rllib_vdn_qmix import Mixer, MixerDims, MixerInputs, ModelOptions, QMIXConfig


class SoftProduct(Mixer):
    """Q_tot = b(s) + exp(the sum of w(s) Q), which rises with each agent's Q."""

    reads = ()

    def __init__(self, dims: MixerDims, options: ModelOptions) -> None:
        super().__init__(dims, options)
        self.from_state = torch.nn.Linear(dims.state_size, 1 + dims.num_agents)

    def forward(self, inputs: MixerInputs) -> torch.Tensor:
        read = self.from_state(inputs.state)
        return read[:, 0] + (inputs.values * read[:, 1:].sigmoid()).sum(1).exp()


def main() -> float:
    config = QMIXConfig().environment("vdn_qmix/two_step-v0").debugging(seed=0)
    algorithm = config.training(mixer=SoftProduct, epsilon=1, td_lambda=0).build_algo()
    for _ in range(5):
        algorithm.train()
    greedy = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    print(f"The greedy return is {greedy:g}. VDN gets 7, and the best is 8.")
    return greedy


if __name__ == "__main__":
    main()
