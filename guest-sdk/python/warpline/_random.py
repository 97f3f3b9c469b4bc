"""Starts each random generator from the row's seed.

Every row gets a copy of the same memory. So a generator that was made before the row, such as
Faker's, would otherwise give the same numbers in each.
"""

import gc
import random

_generators: list[tuple[random.Random, int]] = []
"""Each with a number from its state, which keeps it apart from the others."""


def find_generators() -> None:
    """Adds those that were made since the last `gc.freeze`."""
    shared = getattr(random.seed, "__self__", None)
    # A build and a set-up get the same entropy, so their generators may have equal states.
    earlier = len(_generators)
    for found in gc.get_objects():
        # `isinstance` would wake a proxy that loads its object lazily.
        if issubclass(type(found), random.Random) and found is not shared:
            state = random.Random.getstate(found)[1]
            _generators.append((found, hash((earlier, state)) & 0xFFFFFFFF))


def start_generators(seed: int) -> None:
    random.seed(seed)
    for generator, number in _generators:
        random.Random.seed(generator, (number + 1) << 64 | seed)
