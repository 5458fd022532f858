"""Turns flat rows into feature vectors: convolutions for images, the rest as it is."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_vdn_qmix.core.dims import Features, Image
from rllib_vdn_qmix.core.networks.sets import SetEncoder, is_filled, resized

_LARGEST_FEATURE_MAP = 8
_IMAGE_FEATURES = 128


class ImageEncoder(nn.Module):
    """Strided convolutions until the picture is small, then one dense layer."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        self.image = image
        shape = image.shape if image.channels_first else (image.shape[2], *image.shape[:2])
        channels, height, width = shape
        layers: list[nn.Module] = []
        while max(height, width) > _LARGEST_FEATURE_MAP:
            stride, filters = (4, 16) if not layers and min(height, width) >= 32 else (2, 32)
            layers += [nn.Conv2d(channels, filters, stride + 1, stride, stride // 2), nn.ReLU(True)]
            channels, height, width = filters, -(-height // stride), -(-width // stride)
        dense = nn.Linear(channels * height * width, _IMAGE_FEATURES)
        self.layers = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())

    def forward(self, pixels: Tensor) -> Tensor:
        """[R, pixels] -> [R, features]."""
        pictures = pixels.unflatten(1, self.image.shape)
        pictures = pictures if self.image.channels_first else pictures.permute(0, 3, 1, 2)
        first, *rest = self.layers
        if not isinstance(first, nn.Conv2d):
            return self.layers(pictures / self.image.peak)
        # The weights are far fewer than the pixels, so they are scaled in their place.
        weight = first.weight / self.image.peak
        hidden = functional.conv2d(pictures, weight, first.bias, first.stride, first.padding)
        for layer in rest:
            hidden = layer(hidden)
        return hidden


class Encoder(nn.Module):
    """The default encoder, [R, O] -> [R, size]. Images of one shape share their convolutions.

    The members of the `marked` sets, by index, each come with one more number.
    """

    columns: Tensor

    def __init__(self, features: Features, set_width: int, marked: Collection[int] = ()) -> None:
        super().__init__()
        self.features, self.images = features, features.images
        kinds = {_kind(image): image for image in self.images}
        self.convolutions = nn.ModuleDict({k: ImageEncoder(image) for k, image in kinds.items()})
        self.register_buffer("columns", torch.as_tensor(features.vector_columns), persistent=False)
        sets = [
            SetEncoder(one.size + (index in marked), len(self.columns), set_width)
            for index, one in enumerate(features.sets)
        ]
        self.sets = nn.ModuleList(sets)
        self.size = (
            len(self.columns) + _IMAGE_FEATURES * len(self.images) + sum(s.size for s in sets)
        )
        self._is_plain = len(self.columns) == features.size

    def forward(self, rows: Tensor) -> Tensor:
        return rows if self._is_plain else self.with_members(rows, {})[0]

    def with_members(self, rows: Tensor, marks: dict[int, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Also each set's embeddings [R, K, width]. `marks` [R, any K] are by the set's index."""
        seen = [self.convolutions[_kind(image)](rows[:, image.columns]) for image in self.images]
        plain, embeddings = rows[:, self.columns], []
        for index, (one, encode) in enumerate(zip(self.features.sets, self.sets, strict=True)):
            members = self.features.members(rows, one)
            filled = is_filled(members)
            if index in marks:
                members = torch.cat(
                    [members, resized(marks[index], members.shape[1])[..., None]], 2
                )
            pooled, embedded = encode(members, filled, plain)
            seen.append(pooled)
            embeddings.append(embedded)
        return torch.cat([*seen, plain], 1), embeddings


class UserEncoder(nn.Module):
    """Hands a user's module the observations in their own shape, and measures its output."""

    def __init__(self, features: Features, build: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.shape = features.shape
        self.module = build(features.shape)
        with torch.no_grad():
            self.size = self.eval()(torch.zeros(2, features.size)).shape[1]
        self.train()

    def forward(self, rows: Tensor) -> Tensor:
        return self.module(rows.unflatten(1, self.shape)).flatten(1)


def _kind(image: Image) -> str:
    return "x".join(map(str, image.shape)) + f"_{image.peak:.0f}"
