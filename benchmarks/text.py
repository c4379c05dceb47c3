"""Wrong labels in text and images, found from the raw files, beside cleanlab on the same features.

    python -m benchmarks.text --data FOLDER --cleanlab PYTHON [flipped rules digits pretrained]

The folder holds `mnist_test10k.npz`, and in `benchmark/` a Parquet file for each text set, with the
columns `text` and `label`. Sets labelled by rules also have `true_label` and `split`.
cleanlab gets the better figure of logistic regression with C = 1 and with C = 10.
"""

import argparse
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score

import apportion as ap
from apportion.data.encoding import ContentOptions
from apportion.data.prepare import fit_encoding
from benchmarks.harness import peer, run_sections, table

FLIPPED, RULES = ("sms_spam", "trec"), ("noisy_trec_rules", "noisy_hausa_rules")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
HEADER = ("Data", "Wrong", "Average precision", "cleanlab's", "F1", "cleanlab's")


def flipped(arguments: argparse.Namespace) -> None:
    """Text with 10% of its labels flipped, as TF-IDF"""
    table(HEADER, (_flipped_text(arguments, name) for name in FLIPPED))


def rules(arguments: argparse.Namespace) -> None:
    """Text that rules labelled, as TF-IDF, with trusted rows. cleanlab is given those too"""
    table(HEADER, (_ruled_text(arguments, name) for name in RULES))


def digits(arguments: argparse.Namespace) -> None:
    """MNIST as a folder of PNG files, with 10% of them in a wrong subfolder"""
    with np.load(arguments.data / "mnist_test10k.npz") as arrays:
        images, truth = arrays["X"].reshape(-1, 28, 28), arrays["y"]
    with tempfile.TemporaryDirectory() as folder:
        for number, label in enumerate(_flip(truth)):
            Path(folder, str(label)).mkdir(exist_ok=True)
            Image.fromarray(images[number]).save(Path(folder, str(label), f"{number}.png"))
        X, y = ap.read_images(folder)
        wrong = y.astype(int) != truth[[int(Path(path).stem) for path in X.index]]
        table(HEADER, [("MNIST", *_compared(arguments, X, y.to_numpy(), wrong.to_numpy()))])


def pretrained(arguments: argparse.Namespace) -> None:
    """The English sets with all-MiniLM-L6-v2, which needs the extra `embed`"""

    def lines() -> Iterator[tuple[Any, ...]]:
        yield from (_flipped_text(arguments, name, MINILM) for name in FLIPPED)
        yield _ruled_text(arguments, RULES[0], MINILM)

    if find_spec("sentence_transformers"):
        table(HEADER, lines())
    else:
        print("Skipped: this Python lacks the extra.")


def _flipped_text(arguments: argparse.Namespace, name: str, embed: Any = None) -> tuple[Any, ...]:
    rows = _read(arguments, name)
    truth = rows["label"].to_numpy()
    y = _flip(truth)
    return name, *_compared(arguments, rows[["text"]], y, y != truth, embed=embed)


def _ruled_text(arguments: argparse.Namespace, name: str, embed: Any = None) -> tuple[Any, ...]:
    rows = _read(arguments, name)
    noisy, clean = (rows[rows["split"] == split] for split in ("train", "test"))
    y, trusted = noisy["label"].to_numpy(), (clean[["text"]], clean["true_label"].to_numpy())
    wrong = y != noisy["true_label"].to_numpy()
    return name, *_compared(arguments, noisy[["text"]], y, wrong, *trusted, embed=embed)


def _read(arguments: argparse.Namespace, name: str) -> pd.DataFrame:
    return pd.read_parquet(arguments.data / "benchmark" / f"{name}.parquet")


def _flip(labels: np.ndarray) -> np.ndarray:
    rng, (classes, codes) = np.random.default_rng(0), np.unique(labels, return_inverse=True)
    chosen = rng.choice(len(codes), len(codes) // 10, replace=False)
    codes[chosen] += rng.integers(1, len(classes), len(chosen))
    return classes[codes % len(classes)]


def _compared(
    arguments: argparse.Namespace,
    X: pd.DataFrame,
    y: np.ndarray,
    wrong: np.ndarray,
    X_test: Any = None,
    y_test: Any = (),
    embed: Any = None,
) -> list[float]:
    """The figures of `HEADER`."""
    trusted = () if X_test is None else (X_test, y_test)
    review = ap.review(X, y, *trusted, holdout=0, embed=embed)
    precision = average_precision_score(wrong, review.chance)
    rival_precision = rival_f1 = np.nan
    if arguments.cleanlab:
        encoding = fit_encoding(X, X_test, contents=ContentOptions(embed=embed))
        rows = encoding.transform(pd.concat([X, X_test]))
        parts = ("data", "indices", "indptr")
        features = {p: getattr(rows, p) for p in parts} if hasattr(rows, "indptr") else {"X": rows}
        labels = np.unique([*y, *y_test], return_inverse=True)[1]
        models = {"models": ["logistic", "weak penalty"]}
        rival = peer(arguments.cleanlab, "cleanlab_labels", models, y=labels, **features)
        suspicions, flags = rival["suspicion"][:, : len(y)], rival["flagged"][:, : len(y)]
        rival_precision = max(average_precision_score(wrong, one) for one in suspicions)
        rival_f1 = max(f1_score(wrong, one) for one in flags)
    return [wrong.mean(), precision, rival_precision, f1_score(wrong, review.flagged), rival_f1]


if __name__ == "__main__":
    run_sections(__doc__, flipped, rules, digits, pretrained)
