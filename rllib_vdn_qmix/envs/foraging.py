"""Renders level-based foraging without a display. The env's own renderer needs OpenGL."""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

_CELL_PIXELS = 48
_MARGIN_PIXELS = 6
_GRID_COLOR = (228, 228, 228)
_FOOD_COLOR = (230, 126, 34)
_AGENT_COLOR = (52, 101, 164)


class ForagingRenderWrapper(gym.Wrapper):
    """Draws agents as blue squares and food as orange discs, each labeled with its level."""

    def render(self) -> Any:
        env: Any = self.unwrapped
        row_count, column_count = env.field.shape
        image = Image.new("RGB", (column_count * _CELL_PIXELS, row_count * _CELL_PIXELS), "white")
        draw = ImageDraw.Draw(image)
        for cell, level in np.ndenumerate(env.field):
            draw.rectangle(_get_cell_bounds(cell, margin=0), outline=_GRID_COLOR)
            if level:
                draw.ellipse(_get_cell_bounds(cell), fill=_FOOD_COLOR)
                _draw_level(draw, cell, level)
        for player in env.players:
            draw.rectangle(_get_cell_bounds(player.position), fill=_AGENT_COLOR)
            _draw_level(draw, player.position, player.level)
        return np.asarray(image)


def _get_cell_bounds(cell: Any, margin: int = _MARGIN_PIXELS) -> list[int]:
    top, left = (int(index) * _CELL_PIXELS for index in cell)
    return [left + margin, top + margin, left + _CELL_PIXELS - margin, top + _CELL_PIXELS - margin]


def _draw_level(draw: ImageDraw.ImageDraw, cell: Any, level: int) -> None:
    center = _get_cell_bounds(cell, margin=_CELL_PIXELS // 2)
    draw.text((center[0], center[1]), str(level), fill="white", anchor="mm", font_size=20)
