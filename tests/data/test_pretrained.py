"""Pretrained models, tensors and data sets, with the real libraries: `make test-embed`."""

import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import sparse

import apportion as ap
from apportion.data import pretrained
from apportion.data.encoding import ContentOptions
from apportion.data.prepare import fit_encoding

torch = pytest.importorskip("torch")
datasets = pytest.importorskip("datasets")
sentence_transformers = pytest.importorskip("sentence_transformers")
hub = pytest.importorskip("huggingface_hub")
pytestmark = pytest.mark.slow

TEXT_MODEL, IMAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
TEXTS = [
    "the puppy barked all night",
    "a kitten sleeps on my sofa",
    "our horse eats fresh hay",
    "shares fell after the report",
    "the bank raised its rates",
    "investors sold government bonds",
]
Y = np.repeat([0, 1], 3)
TEST = ["dogs and cats are pets", "stock markets were volatile"], [0, 1]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    own = partial(hub.cached_assets_path, assets_dir=tmp_path / "cache")
    monkeypatch.setattr(hub, "cached_assets_path", own)
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(pretrained._download(TEXT_MODEL, None, False), tmp_path / "model")


def embedded(X, embed):
    return fit_encoding(X, contents=ContentOptions(embed=embed)).transform(X)


def test_texts_get_the_models_own_vectors(folder):
    model = sentence_transformers.SentenceTransformer(str(folder))
    for embed in TEXT_MODEL, model:
        assert embedded(TEXTS, embed) == pytest.approx(model.encode(TEXTS), abs=1e-5)
    assert ap.value_data(TEXTS, Y, *TEST, model=ap.KNN(k=3), embed=TEXT_MODEL).full_score == 1


def test_the_cache_goes_by_content_and_model(folder, monkeypatch):
    first, asked = embedded(TEXTS, TEXT_MODEL), []
    monkeypatch.setattr(
        pretrained.Pretrained, "embed", lambda _, new: asked.extend(new) or np.ones((len(new), 384))
    )
    assert np.array_equal(embedded(["one more short text", *TEXTS[::-1]], folder)[:0:-1], first)
    assert asked == ["one more short text"]
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    embedded(TEXTS, folder)
    assert len(asked) == 7


def test_a_stored_stream_keeps_its_model(folder, tmp_path):
    stream = ap.Stream(*TEST, embed=folder)
    stream.append(TEXTS[::2], Y[::2])
    stream.save(path := tmp_path / "stream.npz")
    (folder / "vocab.txt").write_text("other")
    pretrained._loaded.cache_clear()
    with pytest.raises(ap.InputError, match="has changed"):
        ap.load(path).append(TEXTS[1::2], Y[1::2])
    stored = ap.load(path, embed=TEXT_MODEL).append(TEXTS[1::2], Y[1::2])
    assert np.array_equal(stored.values, stream.append(TEXTS[1::2], Y[1::2]).values)


def test_images_of_any_size_from_the_command(tmp_path):
    for number in range(10):
        image = Image.new("RGB", (90 + 9 * number, 120), "white")
        shape, label = ["ellipse", "rectangle"][number % 2], ["round", "square"][number % 2]
        getattr(ImageDraw.Draw(image), shape)([10 + number, 20, 75 + number, 85], "navy")
        place = tmp_path / "shapes" / ("square" if number == 0 else label)
        place.mkdir(parents=True, exist_ok=True)
        image.save(place / f"{number}.jpg")
    X, y = ap.read_images(tmp_path / "shapes")
    result = ap.value_data(X, y, embed=IMAGE_MODEL, model=ap.KNN(k=3))
    assert result.ids[result.values.argmin()] == "square/0.jpg"
    with pytest.raises(ap.InputError, match="reads images, which no feature holds"):
        ap.value_data(TEXTS, Y, embed=IMAGE_MODEL)

    # All is in the cache now, so another process has no need of PyTorch.
    program = (
        "import atexit, sys; from apportion.cli.app import main; "
        "atexit.register(lambda: print('torch' in sys.modules)); main(sys.argv[1:])"
    )
    line = f"value shapes --embed {IMAGE_MODEL} --k 3 --out values.npz".split()
    done = subprocess.run(
        [sys.executable, "-c", program, *line], cwd=tmp_path, capture_output=True, check=True
    )
    assert done.stdout.split()[-1] == b"False"
    assert np.array_equal(ap.load(tmp_path / "values.npz").values, result.values)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
        ("modules.json", [{"type": "own.Module", "path": ""}], "code of its own"),
        ("1_Pooling/pytorch_model.bin", "", "pickled"),
        ("config.json", {}, "cannot be loaded"),
        ("model.safetensors", "", "cannot be loaded"),
    ],
)
def test_unsafe_and_damaged_models_are_refused(folder, file, content, message):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    (folder / file).write_text(json.dumps(content))
    with pytest.raises(ap.InputError, match=message):
        embedded(TEXTS, folder)
    assert not (folder / "ran").exists()


def test_pickled_weights_are_refused(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(ap.InputError, match="pickled"):
        embedded(TEXTS, folder)


def test_a_name_that_is_neither_model_nor_folder():
    with pytest.raises(ap.InputError, match="is no folder"):
        embedded(TEXTS, "no/such/folder")


def test_tensors():
    X = np.random.default_rng(0).integers(-99, 99, (6, 4)) / 4
    values, y = ap.value_data(X, Y, X[:2] + 1, Y[:2]).values, torch.tensor(Y)
    learnt = torch.tensor(X, requires_grad=True) * 1
    for form in learnt, learnt.bfloat16(), learnt.to_sparse(), list(learnt), {"v": learnt}:
        test = {"v": learnt[:2] + 1} if isinstance(form, dict) else learnt[:2] + 1
        assert ap.value_data(form, y, test, y[:2], ids=y.cumsum(0)).values == pytest.approx(values)
    assert ap.Stream(learnt[:2] + 1, y[:2]).append(learnt, y).values == pytest.approx(values)
    assert sparse.issparse(fit_encoding(learnt.to_sparse()).transform(learnt.to_sparse()))
    assert np.array_equal(embedded(learnt.reshape(6, 1, 2, 2), None), X)


def test_data_sets():
    pixels = np.random.default_rng(0).integers(0, 256, (6, 3, 3), dtype=np.uint8)
    columns = {"text": TEXTS, "v": np.eye(6).tolist(), "image": list(map(Image.fromarray, pixels))}
    order = [4, 2, 0, 5, 1]
    data = datasets.Dataset.from_dict({**columns, "label": Y}).select(order)
    plain = {name: [cells[row] for row in order] for name, cells in columns.items()}
    for form in data, data.with_format("torch"):
        found = ap.value_data(form.remove_columns("label"), form["label"])
        assert np.array_equal(found.values, ap.value_data(plain, Y[order]).values)
    for name in columns:
        assert np.array_equal(
            ap.value_data(data[name], data["label"]).values,
            ap.value_data({0: plain[name]}, Y[order]).values,
        )
    pruning = ap.prune(data.select_columns("v"), data["label"], holdout=0)
    assert isinstance(pruning.apply(data), datasets.Dataset)
    with pytest.raises(ap.InputError, match="one split"):
        ap.value_data(datasets.DatasetDict(train=data), Y)


def test_decisions_on_columns_of_data_sets_and_on_tensors():
    data = datasets.Dataset.from_dict({"text": TEXTS, "label": Y})
    queue = {"id": [0, 1], "0": TEXTS[:2], "decision": ["drop", "2.5"]}
    for y in data["label"], data.with_format("torch")["label"], torch.tensor(Y):
        texts, targets = ap.apply(data["text"], y, queue, task="regression")
        assert texts == list(TEXTS[1:])
        assert list(targets) == [2.5, *Y[2:]]
