"""Free text: when it is recognised, its TF-IDF against a plain one, and its weight."""

import math
import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import apportion as ap
from apportion.data import text
from apportion.data.encoding import ContentOptions
from apportion.data.prepare import fit_encoding

SCRIPTS = {
    "Latin": (" ", "rain cloud storm wind snow sun", "goal match coach team score ball"),
    "Cyrillic": (" ", "дождь облако шторм ветер снег солнце", "гол матч тренер клуб счёт мяч"),
    "Devanagari": (" ", "बारिश बादल तूफान हवा बर्फ धूप", "गोल मैच कोच टीम अंक गेंद"),
    "Chinese": ("", "下雨 多云 风暴 刮风 降雪 晴天", "进球 比赛 教练 队员 得分 裁判"),
    "Thai": ("", "ฝนตก เมฆมาก พายุ ลมแรง หิมะ แดดออก", "ประตู แข่งขัน โค้ช นักเตะ คะแนน ลูกบอล"),
}


def news(rows, seed=0, script="Latin"):
    rng, (space, *topics) = np.random.default_rng(seed), SCRIPTS[script]
    y = np.arange(rows) % 2
    return pd.DataFrame({"body": [space.join(rng.choice(topics[c].split(), 5)) for c in y]}), y


def plain_tfidf(texts, later):
    """Inner products of all the texts, for words without signs."""

    def terms(one):
        words = unicodedata.normalize("NFKC", one).casefold().split()
        runs = (
            f" {word} "[at : at + n]
            for word in words
            for n in range(2, 6)
            for at in range(len(word) + 3 - n)
        )
        return Counter([*words, *pairwise([None, *words])]), Counter(runs)

    def unit(vector):
        return {term: weight / math.hypot(*vector.values()) for term, weight in vector.items()}

    holders = [Counter(t for one in set(texts) for t in terms(one)[kind]) for kind in (0, 1)]
    rows = []
    for one in [*texts, *later]:
        row = {}
        for kind, counts in enumerate(terms(one)):
            row |= unit({
                (kind, t): (1 + math.log(n)) * (1 + math.log((1 + len(set(texts))) / (1 + held)))
                for t, n in counts.items()
                if (held := holders[kind][t]) > 1
            })  # fmt: skip
        rows.append(unit(row or {"unknown": 1}))
    return np.array([[sum(w * b.get(t, 0) for t, w in a.items()) for b in rows] for a in rows])


phrases = st.lists(st.text("abAé\N{LATIN SMALL LIGATURE FI}ж  \n", max_size=12), max_size=5)


@given(phrases, phrases)
def test_tfidf_is_the_plain_one(texts, later):
    texts = ["ab ab b", *filter(str.strip, texts)]
    encoding = fit_encoding({"t": texts}, contents=ContentOptions(text="t"))
    rows = encoding.transform({"t": texts + later}).toarray()
    assert rows @ rows.T == pytest.approx(plain_tfidf(texts, later))


def test_chunks_change_nothing(monkeypatch):
    X, _ = news(40)
    whole = fit_encoding(X).transform(X)
    monkeypatch.setattr(text, "_CHUNK_BYTES", 100)
    assert np.array_equal(fit_encoding(X).transform(X).toarray(), whole.toarray())


def test_only_the_commonest_terms_are_kept(monkeypatch):
    monkeypatch.setattr(text, "_MOST_TERMS", 2)
    texts = pa.array(["x a b", "y a", "z a b", "w a b c", "v c"])
    assert sorted(text.Tfidf.fit(texts, texts[:0]).words.idf) == pytest.approx(
        1 + np.log([6 / 5, 6 / 4])
    )


@pytest.mark.parametrize("script", SCRIPTS)
def test_wrong_labels_are_found_in_any_script(script):
    X, y = news(60, script=script)
    y[:3] ^= 1
    result = ap.value_data(X, y)
    assert set(np.argsort(result.values)[:3]) == {0, 1, 2}
    assert "free text" in result.notes[0]


@pytest.mark.parametrize(
    ("cells", "found"),
    [
        ([f"the parcel came {n % 35} days late" for n in range(40)], "free text"),  # 88% distinct
        ([f"WIN A FREE PRIZE NOW {n}" for n in range(40)], "free text"),
        (["married with two children", "never been married"] * 20, "as categories"),
        ([f"item{n % 30}" for n in range(40)], "30 categories in 40 cells.* text="),
        ([f"AB-{n:04x}-cd-ef" for n in range(40)], "looks like an id.* text="),
        ([f"user{n}@example.com" for n in range(40)], "looks like an id"),
        ([f"{n} High Street, Springfield" for n in range(40)], "looks like an id"),
        ([f"https://example.com/a/b/{n}.png" for n in range(40)], "looks like an id"),
    ],
)
def test_text_is_told_from_ids_and_categories(cells, found):
    try:
        said = " ".join(fit_encoding({"c": cells}).notes)
    except ap.InputError as error:
        said = str(error)
    assert pd.Series([said]).str.contains(found).item()
    assert fit_encoding({"c": cells}, contents=ContentOptions(text=["c"])).kinds == {"c": "text"}


def test_declared_categories_stay_so():
    assert not fit_encoding(news(30)[0].astype("category")).kinds


def test_text_weighs_as_much_as_the_other_columns():
    X, y = news(30)
    alone = fit_encoding(X).transform(X)
    X = X.assign(a=np.arange(30) % 7, b=y / 2, c=["p", "q", "r"] * 10)
    encoding = fit_encoding(X)
    assert encoding.transform(X)[:, encoding.sources == 0].toarray() == pytest.approx(
        2 * 3**0.5 * alone.toarray()
    )
    assert "as much as the 3 other columns together" in encoding.notes[-1]


def test_a_later_tier_or_batch_moves_no_earlier_value(tmp_path):
    (X, y), test, (later, labels) = news(20), news(10, 1), news(30, 2, "Cyrillic")
    later.loc[0, "body"], later.loc[1, "body"] = None, "rain and more rain"
    first = ap.value_data(X, y, *test).values
    both = ap.value_data(
        pd.concat([X, later]), [*y, *labels], *test, tiers=[0] * 20 + [1] * 30
    ).values
    assert np.array_equal(both[:20], first)
    stream = ap.Stream(*test)
    assert stream.append(X, y).values == pytest.approx(first)
    stream.save(tmp_path / "s.npz")
    assert ap.load(tmp_path / "s.npz").append(later, labels).values == pytest.approx(both[20:])


def test_neither_order_nor_container_matters():
    X, y = news(30)
    values, order = ap.value_data(X, y).values, np.random.default_rng(0).permutation(30)
    assert ap.value_data(X.iloc[order], y[order]).values == pytest.approx(values[order])
    rows = fit_encoding(X).transform(X).toarray()
    for same in list(X["body"]), X["body"], pa.table(X):
        assert np.array_equal(fit_encoding(same).transform(same).toarray(), rows)


def test_a_pipeline_gets_its_frame_unless_text_is_named():
    (X, y), model = news(20), make_pipeline(LogisticRegression())
    rows = fit_encoding(X[:4], X[4:]).transform(X)
    expected = model.fit(rows[:4], y[:4]).score(rows[4:], y[4:])
    assert (
        ap.value_data(X[:4], y[:4], X[4:], y[4:], model=model, text="body").full_score == expected
    )
    assert fit_encoding(X, takes="frames").transform(X).equals(X)


@pytest.mark.parametrize(
    ("X", "message"), [({"a": ["p"]}, "names 'b', and the features are 'a'"), ([[1]], "Leave out")]
)
def test_text_must_name_a_column(X, message):
    with pytest.raises(ap.InputError, match=message):
        ap.value_data(X, [0], text="b")


def test_half_an_emoji_and_a_sorted_target():
    texts = [*(f"the parcel came {days} days late" for days in range(29)), "too bad \ud83d"]
    notes = ap.value_data(pd.Series(texts, dtype=object), np.arange(30) / 7).notes
    assert "free text" in notes[0]
    assert not any("repeats the label" in note for note in notes)


def test_sentences_are_text_also_when_they_are_their_own_test_rows():
    texts, y = [f"the parcel came {n} days too late" for n in range(24)], [0, 1] * 12
    assert any("free text" in note for note in ap.value_data(texts, y, texts, y).notes)
