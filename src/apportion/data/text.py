"""Free text: how it is told from names and categories, and its TF-IDF in any script.

Terms are known by their hashes, which are stored. So the way to make them must never change.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from apportion.core.arrays import Floats, Ints, Keys
from apportion.core.memory import require_memory
from apportion.data.keys import labelled_keys, text_cells
from apportion.files.spelling import Spellings, Text

#: Scripts without spaces. A word has about two of the first kind of letter, or four of the second.
_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}"
_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_RUNS = rf"[{_IDEOGRAPHS}]{{2}}|[{_UNSPACED}]{{4}}"
#: Each sign, emoji and ideograph counts as a word. Marks belong to their letters.
_OWN_WORD = rf"([^\p{{L}}\p{{M}}\p{{N}}\s]|[{_IDEOGRAPHS}])"

_LONGEST_GRAM = 5
_MOST_TERMS = 2**16  #: of words and their pairs, and as many of characters
_MANY_TEXTS = 256  #: different ones, which are no categories however often each recurs
_TELLING_TEXTS = 2000
_CHUNK_BYTES = 2**20
_BYTES_PER_BYTE = 64  #: of features, for a byte of text


def is_free_text(spellings: Spellings) -> bool:
    """Whether the cells are phrases that seldom recur. Names and addresses are capitalised."""
    texts = spellings.texts
    if len(texts) <= min(spellings.counts.sum() / 2, _MANY_TEXTS):
        return False
    if len(texts) > _TELLING_TEXTS:
        texts = texts.take(pc.sort_indices(texts)[:: len(texts) // _TELLING_TEXTS])
    texts = pc.replace_substring_regex(pc.utf8_slice_codeunits(texts, 0, 200), _RUNS, " a ")
    words, uncapitalised = (
        pc.mean(pc.count_substring_regex(pc.utf8_replace_slice(texts, 0, 0, " "), start)).as_py()
        for start in (r"\s\p{P}?\p{L}", r"\s\p{P}?[\p{Ll}\p{Lo}]")
    )
    return words >= 5 or (words >= 2.5 and uncapitalised >= 1)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Terms, and the inverse of how many texts hold each."""

    terms: Keys  #: ascending
    idf: Floats

    @classmethod
    def of(cls, terms: Keys, holders: Floats, wanted: Keys, texts: int) -> Self:
        """The commonest of the terms that recur or are `wanted`."""
        kept = np.flatnonzero((holders > 1) | np.isin(terms, wanted))
        kept = np.sort(kept[np.argsort(-holders[kept], kind="stable")[:_MOST_TERMS]])
        return cls(terms[kept], 1 + np.log((1 + texts) / (1 + holders[kept])))

    def weighted(self, terms: Keys, counts: Any) -> Any:
        """From the counts of any ascending terms, rows of length 1 or 0 over those it knows."""
        _, given, known = np.intersect1d(terms, self.terms, True, return_indices=True)
        counts = counts[:, given].sorted_indices()
        places = known[counts.indices].astype(np.int32)
        weights = (1 + np.log(counts.data)) * self.idf[places]
        shape = counts.shape[0], len(self.terms)
        return _unit_rows(sparse.csr_array((weights, places, counts.indptr), shape=shape))


@dataclass(frozen=True, eq=False)
class Tfidf:
    """Rows of length 1: words and their pairs, and with the same weight runs of characters.

    A last column marks texts without a known term, since a row of zeros would be near all others.
    """

    words: Vocabulary
    characters: Vocabulary

    @classmethod
    def fit(cls, texts: Text, test_texts: Text) -> Self:
        """Learn from distinct texts. Those of the test rows, which are among them, lose no term."""
        tallies = zip(_holders(texts), _holders(test_texts), strict=True)
        return cls(*(Vocabulary.of(*tally, tested[0], len(texts)) for tally, tested in tallies))

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.words.terms) + len(self.characters.terms) + 1

    def transform(self, texts: Text, rows: Ints) -> Any:
        """A CSR array with a row for each of `texts[rows]`."""
        size = np.asarray(pc.binary_length(texts))[rows].sum()
        require_memory(
            2 * _BYTES_PER_BYTE * size,
            f"Encoding {size / 1e6:,.0f} MB of text",
            "Use fewer rows or shorter texts, or a pretrained model.",
        )
        blocks = []
        for words, characters in map(_counted, _chunks(texts)):
            parts = [self.words.weighted(*words), self.characters.weighted(*characters)]
            unknown = np.diff(parts[0].indptr + parts[1].indptr) == 0
            parts.append(sparse.csr_array(unknown[:, None].astype(np.float64)))
            blocks.append(_unit_rows(sparse.hstack(parts, format="csr")))
        return sparse.vstack(blocks, format="csr")[rows]


def _holders(texts: Text) -> list[tuple[Keys, Floats]]:
    """For words and for characters: the terms, and how many of the texts hold each."""
    tallies: list[tuple[Any, Any]] = [(np.zeros(0, np.uint64), np.zeros(0))] * 2
    for chunk in _chunks(texts):
        for kind, (terms, counts) in enumerate(_counted(chunk)):
            known, holders = tallies[kind]
            holders = np.append(holders, np.bincount(counts.indices, minlength=len(terms)))
            merged, places = np.unique(np.append(known, terms), return_inverse=True)
            tallies[kind] = merged, np.bincount(places, holders)
    return tallies


def _chunks(texts: Text) -> Iterator[Text]:
    """Growing pieces, so that a tally is merged only a few times."""
    ends, start = np.cumsum(np.asarray(pc.binary_length(texts))), 0
    while start < len(texts):
        stop = 1 + np.searchsorted(ends, 1.2 * ends[start] + _CHUNK_BYTES)
        yield texts[start:stop]
        start = stop


def _counted(texts: Text) -> tuple[tuple[Keys, Any], tuple[Keys, Any]]:
    """For words and for characters: the ascending terms, and how often each text holds each."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts.to_pylist()]
    spaced = pc.replace_substring_regex(pa.array(folded, pa.large_string()), _OWN_WORD, r" \1 ")
    split = pc.utf8_split_whitespace(spaced)
    filled = pc.not_equal(split.flatten(), "")
    coded = split.flatten().filter(filled).dictionary_encode()
    text_of = np.asarray(pc.list_parent_indices(split).filter(filled))
    words, codes = coded.dictionary.to_pylist(), np.asarray(coded.indices)

    singles = text_cells(words)[codes]
    follows = np.diff(text_of, prepend=-1) == 0  # a first word is paired with the text's start
    pairs = labelled_keys(np.where(follows, np.roll(singles, 1), np.uint64(0)), singles)
    by_word = _tally(np.tile(text_of, 2), np.append(singles, pairs), len(texts))

    grams, in_words = _tally(*_grams(words), len(words))
    return by_word, (grams, _counts(text_of, codes, (len(texts), len(words))) @ in_words)


def _grams(words: list[str]) -> tuple[Ints, Keys]:
    """The word and the hash of each run of two or more characters, with a space at either end."""
    padded = "".join(f" {word} " for word in words)
    points = np.frombuffer(padded.encode("utf-32-le"), "<u4").astype(np.uint64)
    word_of = np.repeat(np.arange(len(words)), [len(word) + 2 for word in words])
    grams, owners, hashes = points, [], []
    for reach in range(1, _LONGEST_GRAM):
        grams = labelled_keys(grams[:-1], points[reach:])
        inside = word_of[:-reach] == word_of[reach:]
        owners.append(word_of[reach:][inside])
        hashes.append(grams[inside])
    return np.concatenate(owners), np.concatenate(hashes)


def _tally(rows: Ints, terms: Keys, length: int) -> tuple[Keys, Any]:
    distinct, places = np.unique(terms, return_inverse=True)
    return distinct, _counts(rows, places, (length, len(distinct)))


def _counts(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.coo_array((np.ones(len(rows)), places), shape=shape).tocsr()  # sums repeats


def _unit_rows(matrix: Any) -> Any:
    matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
    return matrix
