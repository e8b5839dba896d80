"""A custom domain: a robot delivers parcels in an office, as orders come and go."""

from typing import NamedTuple

import numpy as np

from adaptive_robot import (
    NO_ACTION,
    Domain,
    PlaceMotion,
    Predicate,
    Vocabulary,
    compilable,
    uniform,
)

WAIT, GO = 0, 1  # then one action for each room, and then one for each parcel
PENDING, AT = range(2)
NOWHERE, CARRIED = -1, -2


class State(NamedTuple):
    room: np.ndarray  # [1]: the robot's
    parcels: np.ndarray  # the room in which each waits, or CARRIED, or NOWHERE if it is not ordered
    addresses: np.ndarray  # the room that each is for


class Rates(NamedTuple):
    failure: float


@compilable  # Optional: without it, the same rules run as plain Python.
class Rules(NamedTuple):
    doors: np.ndarray  # [rooms, rooms]
    capacity: int

    def legal_actions(self, state, agent, actions):
        here, rooms, load = state.room[0], len(self.doors), 0
        actions[0], count = WAIT, 1
        for room in range(rooms):
            if self.doors[here, room]:
                actions[count], count = GO + room, count + 1
        for location in state.parcels:
            load += location == CARRIED
        for parcel, location in enumerate(state.parcels):
            can_take = location == here and load < self.capacity
            if can_take or (location == CARRIED and state.addresses[parcel] == here):
                actions[count], count = GO + rooms + parcel, count + 1
        return count

    def ongoing_action(self, state, agent):
        return NO_ACTION  # each action takes one step

    def step(self, state, actions, rates, key):
        action, parcel = actions[0], actions[0] - GO - len(self.doors)
        if action in (NO_ACTION, WAIT):
            return 0
        if uniform(key, 0) < rates.failure:
            return 1
        if parcel < 0:
            state.room[0] = action - GO
        else:
            state.parcels[parcel] = NOWHERE if state.parcels[parcel] == CARRIED else CARRIED
        return 0

    def holds(self, state, agent, action, predicate, argument):
        if predicate == PENDING:
            return state.parcels[argument] != NOWHERE
        return state.room[0] == argument


class Office(Domain):
    """The arguments are the keys of the scenario's `world`. The robot starts in the first room."""

    event_keys = ("order", "cancel")

    def __init__(self, rooms, doors, parcels, capacity=2, failure=0.05):
        self.rooms = {name: number for number, name in enumerate(rooms)}
        self.parcels = {name: number for number, name in enumerate(parcels)}
        adjacency = np.zeros((len(rooms), len(rooms)), bool)
        for first, second in doors:
            adjacency[self.rooms[first], self.rooms[second]] = True
        self.rules = Rules(adjacency | adjacency.T, capacity)
        self.rates = Rates(float(failure))
        self.start = State(
            np.zeros(1, int), np.full(len(parcels), NOWHERE), np.zeros(len(parcels), int)
        )
        self.action_names = [
            "wait",
            *(f"go to {r}" for r in rooms),
            *(f"handle {p}" for p in parcels),
        ]
        self.vocabulary = Vocabulary(
            predicates={"pending": Predicate(PENDING, "parcel"), "at": Predicate(AT, "room")},
            collections={"parcels": ("parcel", range(len(parcels)))},
            constants={"room": self.rooms, "parcel": self.parcels},
        )
        self.motion = PlaceMotion(
            rooms,
            doors,
            place=lambda state: state.room,
            destination=lambda action: action - GO if 0 <= action - GO < len(rooms) else None,
        )

    def disturb(self, state, event, key):
        for name, (source, address) in event.get("order", {}).items():
            parcel = self.parcels[name]
            state.parcels[parcel], state.addresses[parcel] = self.rooms[source], self.rooms[address]
        for name in event.get("cancel", []):
            state.parcels[self.parcels[name]] = NOWHERE
