"""Time every feature. Results are kept as they come, so a run that was stopped goes on."""

import argparse
import json
import os
import re
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.harness import ROOT, add_peers, markdown_row
from benchmarks.survey.cases import CASES
from benchmarks.survey.clock import ONCE
from benchmarks.survey.measuring import measure

PAGE = ROOT / "docs" / "performance.md"
HEADER = "Feature", "Input", "Library", "Command", "MB", "Beside", "Ratio"
_TABLE = re.compile(r"(?s)(?<=<!-- survey -->\n).*(?=<!-- /survey -->)")


def cells(found):
    case, sides = CASES[found["name"]], [found.get(side) or {} for side in ("library", "command")]
    seconds = [side.get("seconds") for side in sides]
    rivals = found.get("rivals") or {}
    ratios = [theirs / seconds[0] for theirs in rivals.values() if seconds[0]]
    return [
        case.feature,
        str(case.workload),
        *(one and _rounded(one) for one in seconds),
        f"{max(side.get('peak', 0) for side in sides):,}",
        "; ".join(rivals),
        "; ".join(("**{}**" if one < 2 else "{}").format(_rounded(one)) for one in ratios),
    ]


def _rounded(number):
    """To two digits, as runs differ by a tenth."""
    return f"{float(f'{number:.2g}'):,f}".rstrip("0").rstrip(".")


def write_page(results):
    if missing := [name for name in CASES if name not in results]:
        print(f"Not in the table, as they have no result: {' '.join(missing)}")
    rows = [HEADER, *(cells(results[name]) for name in CASES if name in results)]
    header, *lines = map(markdown_row, rows)
    table = "\n".join(["", header, "|---|---|--:|--:|--:|---|--:|", *lines, "", ""])
    PAGE.write_text(_TABLE.sub(table, PAGE.read_text("utf-8")), "utf-8")


def parse():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {' '.join(CASES)}")
    parser.add_argument("names", nargs="*", help="cases, or patterns such as 'review*'")
    parser.add_argument("--again", action="store_true", help="also run those that have a result")
    parser.add_argument("--smoke", action="store_true", help="try tiny inputs, and keep nothing")
    parser.add_argument("--write", action="store_true", help=f"only put the table in {PAGE.name}")
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "survey.jsonl")
    add_peers(parser)
    arguments = parser.parse_args()
    for pattern in arguments.names:
        if not any(fnmatch(name, pattern) for name in CASES):
            parser.error(f"no case is named {pattern}. --help lists them.")
    return arguments


def main():
    arguments = parse()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    results = {
        one["name"]: one for one in map(json.loads, arguments.results.read_text().splitlines())
    }
    if arguments.write:
        return write_page(results)
    if arguments.smoke:
        os.environ[ONCE] = "1"
    failed = []
    for name in CASES:
        if not any(fnmatch(name, pattern) for pattern in arguments.names or ["*"]):
            continue
        done = name in results and not results[name]["failures"]
        if done and not (arguments.again or arguments.smoke):
            continue
        start = time.perf_counter()
        found = measure(name, arguments)
        took = f"{name}, in {time.perf_counter() - start:.0f} s:"
        remark = (found.get("library") or {}).get("remark", "")
        line = f"{took:32}{markdown_row(cells(found))} {remark}"
        print(line, *found["failures"], sep="\n  ", flush=True)
        failed += [name] * bool(found["failures"])
        if not arguments.smoke:
            with arguments.results.open("a") as file:
                print(json.dumps(found), file=file)
    return f"Failed: {' '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
