"""Decodes a map's image to grey levels, with the arithmetic of Nav2's image library.

That library is GraphicsMagick, which rounds a colour's luma to 16 bits, and truncates that to 8.
"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from adaptive_robot.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 64_000_000

_SCALE_TO_16_BITS = 257
# The Rec. 601 weights of red, green and blue, in units of 1/1000.
_LUMA_WEIGHTS = (299, 587, 114)


def read_map_image(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return the 8-bit grey level of each pixel, and a mask of the fully opaque pixels.

    Raises:
        InputError: The image is unreadable, or has more than ``MAX_PIXELS`` pixels.
    """
    from PIL import Image  # Slow to import, and only a simulator's process needs it.

    try:
        with warnings.catch_warnings():
            # MAX_PIXELS limits the size instead.
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image_file = Image.open(path)
        with image_file as image:
            if image.width * image.height > MAX_PIXELS:
                size = f"{image.width:,} by {image.height:,}"
                raise InputError(f"{path} is {size}, which is more than {MAX_PIXELS:,} pixels")
            return _decode_16_bit_grey(image) if image.mode[0] == "I" else _decode_colour(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read as an image: {cause}") from None


def _decode_16_bit_grey(image: Image) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    samples = np.asarray(image)
    is_opaque = samples != image.info.get("transparency", -1)
    return (samples // _SCALE_TO_16_BITS).astype(np.uint8), is_opaque


def _decode_colour(image: Image) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    pixels = np.asarray(image.convert("RGBA"))
    luma = np.zeros(pixels.shape[:2], np.uint32)
    for channel, weight in enumerate(_LUMA_WEIGHTS):
        luma += np.multiply(pixels[..., channel], weight, dtype=np.uint32)
    luma = (luma * _SCALE_TO_16_BITS + 500) // 1000
    return (luma // _SCALE_TO_16_BITS).astype(np.uint8), pixels[..., 3] == 255
