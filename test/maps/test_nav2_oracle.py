"""Compares the map loader with a per-pixel model of Nav2's, on seeded random images."""

import json
import struct
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pytest
from PIL import Image

from adaptive_robot.maps.occupancy import load_occupancy

SHAPE = (12, 16)
OPAQUE = 65535
# The file name, the channel count, and the maximum sample.
IMAGE_FORMATS = {
    "bilevel": ("map.png", 1, 1),
    "grey PGM": ("map.pgm", 1, 255),
    "grey with a transparent level": ("map.png", 1, 255),
    "grey with alpha": ("map.png", 2, 255),
    "16-bit PGM": ("map.pgm", 1, 65535),
    "16-bit PNG with a transparent level": ("map.png", 1, 65535),
    "RGB": ("map.bmp", 3, 255),
    "RGBA": ("map.png", 4, 255),
    "palette": ("map.png", 3, 255),
    "palette with alpha": ("map.png", 4, 255),
}


def round_to_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def compute_expected_cell(red, green, blue, alpha, metadata):
    """Return the occupancy of one pixel with 16-bit channels."""
    grey_level = int(0.299 * red + 0.587 * green + 0.114 * blue + 0.5) // 257
    if metadata["mode"] == "raw":
        return grey_level if grey_level <= 100 else -1
    if alpha < OPAQUE:
        return -1
    probability = round_to_float32(grey_level / 255)
    if not metadata["negate"]:
        probability = round_to_float32(1 - probability)
    lower, upper = metadata["free_thresh"], metadata["occupied_thresh"]
    if probability <= round_to_float32(lower):
        cell = 0
    elif probability >= round_to_float32(upper):
        cell = 100
    elif metadata["mode"] == "trinary":
        cell = -1
    else:
        offset = round_to_float32(probability - round_to_float32(lower))
        fraction = round_to_float32(offset / round_to_float32(upper - lower))
        cell = int(Decimal(round_to_float32(fraction * 100)).to_integral_value(ROUND_HALF_UP))
    is_map_saver_unknown = (grey_level, cell) == (205, 0)  # The one deliberate difference.
    return -1 if is_map_saver_unknown else cell


def save_random_image(format_name, directory, generator):
    """Save an image, and return its file name and its pixels as 16-bit RGBA."""
    file_name, channel_count, maximum = IMAGE_FORMATS[format_name]
    samples = generator.integers(0, maximum + 1, (*SHAPE, channel_count))
    alphas, options = np.full(SHAPE, maximum), {}
    if channel_count % 2 == 0:
        alphas = samples[..., -1] = generator.choice([0, 254, 255, 255, 255], SHAPE)
    if "transparent level" in format_name:
        options["transparency"] = int(samples[0, 0, 0])
        alphas[samples[..., 0] == options["transparency"]] = 0
    if "palette" in format_name:
        image = Image.fromarray(np.arange(alphas.size, dtype=np.uint8).reshape(SHAPE))
        image.putpalette(samples.astype(np.uint8).tobytes(), "RGBA"[:channel_count])
    else:
        sample_type = {1: bool, 255: np.uint8, 65535: np.uint16}[maximum]
        image = Image.fromarray(samples.astype(sample_type).squeeze())
    image.save(directory / file_name, **options)
    colours = samples[..., :3] if channel_count >= 3 else samples[..., [0, 0, 0]]
    return file_name, np.dstack([colours, alphas]) * (OPAQUE // maximum)


@pytest.mark.parametrize("mode", ["trinary", "scale", "raw"])
@pytest.mark.parametrize("format_name", IMAGE_FORMATS)
def test_each_cell_matches_the_oracle(format_name, mode, tmp_path, write_file):
    generator = np.random.default_rng(list(f"{format_name} {mode}".encode()))
    thresholds = [(0.0, 1.0), (0.196, 0.65), (0.2, 0.6), (0.4, 0.4), (0.0, 200 / 255)]
    # These thresholds equal the occupancy of some grey level.
    thresholds += (np.sort(generator.integers(0, 256, (7, 2))) / 255).tolist()
    for lower, upper in thresholds:
        file_name, pixels = save_random_image(format_name, tmp_path, generator)
        metadata = {
            "image": file_name,
            "mode": mode,
            "resolution": 0.05,
            "origin": [0, 0, 0],
            "negate": int(generator.integers(2)),
            "free_thresh": lower,
            "occupied_thresh": upper,
        }
        expected = [
            [compute_expected_cell(*pixel, metadata) for pixel in row] for row in pixels.tolist()
        ]
        cells = load_occupancy(write_file(json.dumps(metadata), "map.yaml")).cells
        assert cells[::-1].tolist() == expected, metadata
