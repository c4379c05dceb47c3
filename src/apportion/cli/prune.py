"""`apportion prune`: from a file to the same file without its harmful rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from apportion.cli.arguments import load_table, posed, trial_of
from apportion.cli.flags import EvidenceFlags, ValueFlags, flag
from apportion.cli.outputs import TABLES, check_outputs, with_ids
from apportion.core.printing import printable

if TYPE_CHECKING:
    from apportion.cleaning.result import Pruning

#: Reasons are sought for as many rows as make this many pairs with all rows, or for the least.
_REASON_PAIRS, _LEAST_REASONS = 2 * 10**9, 1000


def run(
    flags: ValueFlags,
    evidence: EvidenceFlags,
    out: Annotated[
        Path | None, flag("FILE", "Write the rows to keep, in the format of the input.")
    ] = None,
    verdicts: Annotated[
        Path | None, flag("FILE", "Write each verdict, with reasons: .csv, .parquet or .json.")
    ] = None,
) -> None:
    """Find the harmful rows of a table, and test whether dropping them helps.

    \b
    apportion prune train.csv --label income --out clean.csv
    apportion prune train.csv --label income --test test.csv --verdicts verdicts.csv
    """
    from apportion.cleaning.pruning import pruning_of
    from apportion.cli.summary import pruning_summary
    from apportion.files.kept_rows import Source, digest, suffixes
    from apportion.files.writing import write_table

    source = flags.table.train
    check_outputs(flags.inputs, (out, suffixes(source)), (verdicts, TABLES))
    valued = digest(source) if out else b""
    loaded = load_table(flags.table, flags.players, flags.files)
    with posed(flags, loaded, "auto") as (problem, settings):
        pruning = pruning_of(problem, settings, trial_of(evidence, problem, loaded))
    try:
        if verdicts:
            write_table(_verdicts(pruning, loaded.id_name), verdicts)
        if out:
            Source(source, loaded.roles, loaded.options, valued).write(out, pruning.keep, {})
    finally:  # After a long run, a full disk should not cost the summary too.
        print(pruning_summary(pruning, loaded.id_name, loaded.notes))
    kept = f"Wrote {pruning.keep.sum():,} of {len(pruning.keep):,} rows to {printable(out)}."
    print(f"\n{kept}" if out else "\nTo get the rows that are kept, add --out FILE.")
    if verdicts:
        print(f"Wrote {printable(verdicts)}.")


def _verdicts(pruning: "Pruning", id_name: str) -> Any:
    frame = with_ids(pruning.to_frame(), id_name)
    if pruning.unit != "row":
        return frame
    harmful = pruning.harmful(max(_LEAST_REASONS, _REASON_PAIRS // len(frame)))
    harmful["hurts"] = [" ".join(map(str, tests)) for tests in harmful["hurts"]]
    reasons = harmful.set_index("position")[["label", "suggested_label", "hurts"]]
    return frame.join(reasons.astype("string"), lsuffix="_id")
