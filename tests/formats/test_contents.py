"""A stored stream of text, vectors and images continues: their terms and hashes never change."""

import numpy as np
import pandas as pd
import pytest
from formats.test_formats import HERE

import apportion as ap

WORDS = ["Rain,", "clouds", "straße", "дождь", "下雨了", "बारिश", "42%", "\N{UMBRELLA}"]


def rows(first, count):
    numbers = np.arange(first, first + count)
    return pd.DataFrame(
        {
            "size": numbers**2 % 11 / 4,
            "say": [
                " ".join(WORDS[(n * step + n // 8) % 8] for step in (1, 3, 6)) for n in numbers
            ],
            "v": [[n % 3, n**3 % 7] for n in numbers],
            "image": [np.uint8(np.arange(6).reshape(2, 3) * n % 251) for n in numbers],
        },
        numbers,
    ), numbers % 2


def stream():
    begun = ap.Stream(*rows(100, 8), text="say")
    begun.append(*rows(1, 12))
    return begun


def test_a_stream_continues():
    stored, later = ap.load(HERE / "contents-stream-3.npz"), rows(20, 6)
    assert stored.find(*rows(1, 12)) is not None
    assert stored.append(*later).values == pytest.approx(stream().append(*later).values)
