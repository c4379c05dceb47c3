"""One case's figures. Each side has a process of its own, so that its peak memory shows."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context, set_forkserver_preload
from pathlib import Path

import apportion as ap
from benchmarks.harness import ROOT
from benchmarks.survey.cases import CASES
from benchmarks.survey.clock import ONCE, shortest
from benchmarks.survey.workloads import Data

_PATIENCE = 180  #: seconds for one process


def measure(name, arguments):
    """Seconds and peak megabytes by side, with the message of each side that failed."""
    case, found = CASES[name], {"name": name, "failures": []}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        steps = {
            "input": partial(_forked, _write, name, folder, arguments.smoke),
            "library": case.call and partial(_compiled, _library, name, folder),
            "command": case.command and partial(_compiled, _command, case.command, folder),
            "rivals": partial(_forked, _rivals, name, folder, arguments),
        }
        for side, step in steps.items():
            try:
                found[side] = step and step()
            except Exception as error:
                found["failures"].append(f"{side}: {type(error).__name__}: {error}")
    return found


def _compiled(step, *arguments):
    """A step that had to compile a kernel is done again."""

    def cache():
        return {path: path.stat().st_mtime for path in Path(ap.__file__).parent.rglob("*.nbi")}

    before, found = cache(), step(*arguments)
    return found if ONCE in os.environ or cache() == before else step(*arguments)


def _library(name, folder):
    peak = _run(["benchmarks.survey.measuring", name, folder], ROOT)
    return json.loads((folder / "library.json").read_text()) | {"peak": peak}


def _command(line, folder):
    peaks = []

    def run():
        (folder / "stream.npz").unlink(missing_ok=True)
        peaks.append(_run(["apportion", *line.split()], folder))

    return {"seconds": shortest(run, most=3), "peak": peaks[-1]}


def _run(module, folder):
    """A Python module's peak megabytes. Its bytecode is kept, as in an installed package."""
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, "-m", *module],
            cwd=folder,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
            stdout=printed,
            stderr=printed,
            preexec_fn=partial(signal.alarm, _PATIENCE),
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            printed.seek(0)
            raise RuntimeError(f"status {status}\n{printed.read()[-1000:]}")
    return usage.ru_maxrss // 1024


def _forked(work, *arguments):
    """In a process that starts with the libraries loaded, and may die without ending this one."""
    set_forkserver_preload(["benchmarks.survey.rivals"])
    with ProcessPoolExecutor(1, get_context("forkserver"), _lose_patience) as process:
        return process.submit(work, *arguments).result()


def _lose_patience():
    def give_up(*_):
        raise TimeoutError(f"over {_PATIENCE} seconds")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE)


def _write(name, folder, tiny):
    workload = CASES[name].workload
    (workload.tiny() if tiny else workload).write(folder)


def _rivals(name, folder, arguments):
    from benchmarks.survey import rivals

    data, found = Data(folder), {}
    for rival, options in CASES[name].rivals:
        found |= getattr(rivals, rival)(data, arguments, **options)
    return found


def _time_call(name, folder):
    """In the library's own process."""
    case, data, last = CASES[name], Data(folder), []

    def call():
        last.clear()
        last.append(case.call(data))

    case.warm_up(data)
    found = {"seconds": shortest(call, loads=True), "remark": case.remark(data, *last)}
    (folder / "library.json").write_text(json.dumps(found))


if __name__ == "__main__":
    _time_call(sys.argv[1], Path(sys.argv[2]))
