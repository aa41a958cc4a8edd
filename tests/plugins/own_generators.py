"""A user's generator, which workers import by its name."""

import kexp


@kexp.register_generator
def make_saddle(sample_count, rng, curvature=1.0):
    X = rng.uniform(-1, 1, (sample_count, 2))
    return X, curvature * (X[:, 0] ** 2 - X[:, 1] ** 2)
