"""Creates an environment with a reproducible map, and computes a digest of that map."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from adaptive_robot.domains.gymnasium.attributes import AttributeDigest, compute_attribute_digests
from adaptive_robot.domains.gymnasium.environment import DiscreteEnvironment
from adaptive_robot.domains.gymnasium.factory import EnvironmentFactory
from adaptive_robot.domains.gymnasium.seeding import seed_all_generators
from adaptive_robot.errors import InputError

_COPY_COUNT = 3
_RESET_COUNT = 12

_Digests = dict[str, AttributeDigest]


class MapIdentity(NamedTuple):
    """What distinguishes the map of an environment, apart from its arguments and its table.

    Attributes:
        digest: A hash of its data, or an empty string for one of Gymnasium's own environments.
        depends_on_seed: Whether another map seed gives another ``digest``.
        episode_attributes: The names of the attributes that ``reset`` changes.
    """

    digest: str = ""
    depends_on_seed: bool = False
    episode_attributes: frozenset[str] = frozenset()


class _Instance(NamedTuple):
    """An environment, with its attributes before and after its first ``reset``."""

    environment: DiscreteEnvironment
    constructed: _Digests
    started: _Digests

    def list_map_digests(self, episode_keys: set[str]) -> set[tuple[str, AttributeDigest]]:
        persistent = {item for item in self.started.items() if item[0] not in episode_keys}
        return persistent.union(self.constructed.items())


def create_seeded_environment(
    factory: EnvironmentFactory, rewards: Sequence[float], map_seed: int
) -> tuple[DiscreteEnvironment, MapIdentity]:
    """Return an environment whose map depends only on ``map_seed``, and that map's identity.

    Raises:
        InputError: The environment cannot be created, or two copies of it have different maps.
    """
    created = factory.create_environment(map_seed)
    if str(created.spec.entry_point).startswith("gymnasium.envs.") and not created.local_modules:
        return DiscreteEnvironment(factory.name, created, rewards), MapIdentity()

    # That first instance is discarded, since the libraries that it imported may have drawn numbers.
    seeds = [map_seed + 1, *[map_seed] * (_COPY_COUNT + 1)]
    reseeded, *copies, instance = (_create_instance(factory, rewards, seed) for seed in seeds)
    environment = instance.environment
    episode_keys = _find_episode_keys(copies[0])
    digests = instance.list_map_digests(episode_keys)
    differences = {
        item for copy in copies for item in copy.list_map_digests(episode_keys) ^ digests
    }
    environment.check_seeding()
    _check_copies(environment, [copy.environment for copy in copies], differences)

    varying_keys = {key for key, _ in differences}
    digest, reseeded_digest = (
        _combine_digests(entry.list_map_digests(episode_keys), varying_keys)
        for entry in (instance, reseeded)
    )
    episode_attributes = frozenset(key.rpartition(".")[2] for key in episode_keys)
    return environment, MapIdentity(digest, digest != reseeded_digest, episode_attributes)


def _create_instance(factory: EnvironmentFactory, rewards: Sequence[float], seed: int) -> _Instance:
    """Create an environment and reset it, because it may draw its map only then."""
    created = factory.create_environment(seed)
    environment = DiscreteEnvironment(factory.name, created, rewards)
    constructed = compute_attribute_digests(created)
    return _Instance(environment, constructed, _reset_and_inspect(environment, seed))


def _reset_and_inspect(environment: DiscreteEnvironment, seed: int) -> _Digests:
    with seed_all_generators(seed):
        environment.reset(seed)
    return compute_attribute_digests(environment.created)


def _find_episode_keys(instance: _Instance) -> set[str]:
    """Return the keys of the attributes that later calls of ``reset`` change."""
    return {
        key
        for seed in range(1, _RESET_COUNT + 1)
        for key, _ in _reset_and_inspect(instance.environment, seed).items()
        ^ instance.started.items()
    }


def _check_copies(
    environment: DiscreteEnvironment,
    copies: Sequence[DiscreteEnvironment],
    differences: set[tuple[str, AttributeDigest]],
) -> None:
    """Raise ``InputError`` unless ``differences`` are like clocks or IDs, and change no episode."""
    is_same = all(digest.is_text_or_float for _, digest in differences)
    if is_same and not environment.ignores_seed:
        trace = environment.record_trace()
        for copy in copies:
            copy.check_seeding()
            is_same &= copy.record_trace() == trace
    elif differences:
        is_same = False
    if not is_same:
        names = ", ".join(sorted({key for key, _ in differences})) or "its episodes"
        raise InputError(
            f"{environment.name} has another map each time it is made with the same seed (the "
            f"difference is in {names}), so no policy could be validated on its own map; draw the "
            "map from self.np_random, or pass it in world.kwargs",
            key=("world", "env"),
        )


def _combine_digests(digests: set[tuple[str, AttributeDigest]], excluded_keys: set[str]) -> str:
    entries = sorted(item for item in digests if item[0] not in excluded_keys)
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()
