"""A run shares its process with other threads, forks, limits and Numba's settings."""

import errno
import os
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from sklearn.dummy import DummyClassifier

import apportion as ap
from apportion.core.compiled import kernel
from apportion.core.memory import free_memory

linux = pytest.mark.skipif(not psutil.LINUX, reason="needs Linux")
ROWS = np.eye(2), [0, 1], np.eye(2), [0, 1]


def run(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@contextmanager
def valuing_in_another_thread():
    inside, leave = threading.Event(), threading.Event()

    def scorer(model, X, y):
        inside.set()
        return float(leave.wait(30))

    options = {"model": DummyClassifier(), "scoring": scorer}
    thread = threading.Thread(target=ap.value_data, args=ROWS, kwargs=options)
    thread.start()
    assert inside.wait(30)
    try:
        yield
    finally:
        leave.set()
        thread.join()


def test_other_threads_keep_their_warning_filters(recwarn):
    warnings.filterwarnings("error", "grave")
    warnings.filterwarnings("ignore", "dull")
    with valuing_in_another_thread():
        with pytest.raises(UserWarning, match="grave"):
            warnings.warn("grave", stacklevel=1)
        warnings.warn("dull", stacklevel=1)
        warnings.filterwarnings("error", "added")
    with pytest.raises(UserWarning, match="added"):
        warnings.warn("added", stacklevel=1)
    assert not recwarn


FORK = """
import os, signal, threading, time, warnings, joblib, numpy as np, apportion as ap
from numba.core.compiler_lock import global_compiler_lock
from apportion.core import compiled, threads
from apportion.engine import workers

def value():
    with joblib.parallel_config("threading"):
        return ap.shapley(ap.Game(len, 3), n_jobs=2).values

def hold(lock):
    with threads.warnings_sent_to(print), lock:
        inside.set()
        time.sleep(0.2)

value()
show = warnings.showwarning
shared = threads._BLAS_LIMIT._lock, threads._DIVERSION._lock
for lock in *shared, workers._lock, global_compiler_lock:
    inside = threading.Event()
    (thread := threading.Thread(target=hold, args=[lock])).start()
    inside.wait()
    if not os.fork():
        signal.alarm(30)
        with threads.warnings_sent_to(print), global_compiler_lock:
            assert np.allclose(value(), 1)
        os._exit(warnings.showwarning is not show)
    thread.join()
    print(os.wait()[1], end="")
"""


@linux
def test_a_child_inherits_no_lock_and_no_setting_of_another_thread():
    assert run(FORK) == "0000"


@linux
@pytest.mark.parametrize(
    ("line", "folder", "files", "unlimited"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", ""), "max"),
        ("4:memory:/pod/job", "memory/pod", None, 2**63 - 4096),
        ("4:memory:/seen/from/outside", "memory", None, 2**63 - 4096),
    ],
)
def test_free_memory_sees_a_container(line, folder, files, unlimited, tmp_path, monkeypatch):
    limit, used, prefix = files or ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    for group, most in (tmp_path / folder, 9_000), (tmp_path / folder / "job", unlimited):
        group.mkdir(parents=True)
        (group / limit).write_text(f"{most}\n")
        (group / used).write_text("5000\n")
        (group / "memory.stat").write_text(f"anon 4700\n{prefix}inactive_file 300\n")
    monkeypatch.setattr("apportion.core.memory._OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("apportion.core.memory._CGROUPS", tmp_path)
    assert free_memory() == 4_300


@linux
def test_free_memory_sees_ulimit():
    script = """
import psutil
from apportion.core.memory import free_memory
me = psutil.Process()
me.rlimit(psutil.RLIMIT_AS, [me.memory_info().vms + 10**8] * 2)
print(free_memory())
"""
    assert 5e7 < int(run(script)) <= 1e8


def test_a_full_disk_does_not_stop_a_kernel(monkeypatch):
    tried = []

    def full(*arguments):
        tried.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    def successor(number):
        return number + 1

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    assert kernel(successor)(1) == 2
    assert tried


@pytest.mark.slow
def test_kernels_run_without_the_compiler():
    script = """
import warnings, numpy as np, apportion as ap
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
warnings.simplefilter("error")
X, y = np.arange(24.0).reshape(12, 2) ** 2 % 7, np.arange(12) % 2
for model in GaussianNB(), ap.KNN(2), KNeighborsClassifier(3):
    print(ap.value_data(X[:6], y[:6], X[6:], y[6:], model=model).values.round(9) + 0)
"""
    assert run(script, NUMBA_DISABLE_JIT="1") == run(script)


@pytest.mark.slow
def test_compiling_is_announced_once_to_someone_who_watches(tmp_path):
    script = """
import sys, numba, numpy as np
from apportion.engine.settings import Settings
from apportion.models.algebra import dot
sys.stderr = sys.stdout

def compiles(kind, terminal, progress):
    sys.stdout.isatty = lambda: terminal
    Settings(progress=progress)
    dot(*np.ones((2, 1), kind))
    print(kind)

compiles("i1", False, None), compiles("i2", True, False)
Settings(), numba.njit(lambda: 0)(), print("foreign")
compiles("f4", True, None), compiles("f8", True, None)
"""
    first, second = (run(script, NUMBA_CACHE_DIR=str(tmp_path)).splitlines() for _ in range(2))
    assert first.pop(3).startswith("apportion: Compiling")
    assert first == second == ["i1", "i2", "foreign", "f4", "f8"]
