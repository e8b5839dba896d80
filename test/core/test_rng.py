import numpy as np
from scipy import stats

from adaptive_robot.core.rng import (
    Stream,
    derive,
    derive_fast,
    derive_stream_key,
    to_random_index,
    uniform,
)


def test_numbers_under_one_key_are_uniform():
    assert stats.kstest([uniform(7, label) for label in range(20_000)], "uniform").pvalue > 0.01


def test_neighbouring_seeds_steps_and_entities_are_uncorrelated():
    samples = np.array(
        [
            [
                [
                    uniform(derive_stream_key(seed, Stream.WORLD, step), entity)
                    for entity in range(20)
                ]
                for step in range(30)
            ]
            for seed in range(30)
        ]
    )
    for axis in range(3):
        pairs = np.delete(samples, 0, axis).ravel(), np.delete(samples, -1, axis).ravel()
        assert abs(np.corrcoef(*pairs)[0, 1]) < 0.025


def test_random_indices_are_uniform_and_in_range():
    counts = np.bincount([to_random_index(derive(3, label), 7) for label in range(14_000)])
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 0.01


def test_stream_keys_are_unique():
    keys = [
        derive_stream_key(seed, stream, step)
        for seed in range(40)
        for stream in Stream
        for step in range(40)
    ]
    assert len(set(keys)) == len(keys)


def test_fast_keys_have_unbiased_bits_and_independent_labels():
    keys = [derive(0, index) for index in range(4000)]
    words = np.array([[derive_fast(key, label) for label in (0, 1, 2, 2 << 32)] for key in keys])
    bits = (words[..., None] >> np.arange(63) & 1).reshape(len(keys), -1)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < 4.5 * 0.5 / np.sqrt(len(keys))
    assert np.abs(np.corrcoef(bits.T) - np.eye(bits.shape[1])).max() < 5 / np.sqrt(len(keys))
