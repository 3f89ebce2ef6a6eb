"""Synthetic ratings for the tests of `optenh.ratings` and `optenh.validation`."""

import numpy as np
import pandas

import optenh


def generate_votes(utterance_count=12, system_count=5, listener_count=4, seed=0):
    """Return votes of 50 + 8 a + 6 b + noise, with the score columns pesq = a and llr = -b."""
    rng = np.random.default_rng(seed)
    rows = []
    for utterance in range(utterance_count):
        for system in range(system_count):
            a, b = rng.normal(size=2).round(3)
            for listener in range(listener_count):
                rating = round(50 + 8 * a + 6 * b + rng.normal(), 1)
                rows.append([f"u{utterance}", f"Sé {system}", f"L{listener}", rating, a, -b])
    return pandas.DataFrame(
        rows, columns=["utterance", "system", "listener", "rating", "pesq", "llr"]
    )


def write_ratings(directory, content):
    """Write a DataFrame, text or bytes to a CSV file in `directory`, and return its path."""
    if isinstance(content, pandas.DataFrame):
        content = content.to_csv(index=False)
    if isinstance(content, str):
        content = content.encode()
    path = directory / "votes.csv"
    path.write_bytes(content)
    return path


def validate_votes(directory, content, measures=None, **options):
    """Return the validation of `content`, which `write_ratings` saves in `directory`."""
    return optenh.validate(write_ratings(directory, content), measures, **options)


VOTES = generate_votes()
