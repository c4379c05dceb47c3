"""The flag `--after B=A`."""

from collections.abc import Sequence

from apportion.cli.arguments import listed
from apportion.core.errors import InputError, option


def after_of(flags: Sequence[str] | None) -> dict[str, list[str]] | None:
    """The keyword `after`, from uses of its flag such as `B=A` and `D=B,C`."""
    after: dict[str, list[str]] = {}
    for typed in flags or ():
        child, _, rest = typed.partition("=")
        if not (child.strip() and (parents := listed([rest]))):
            raise InputError(
                f"{option('after', typed)} cannot be read. Write --after B=A to say that B comes "
                "after A, or --after C=A,B, and repeat the flag for more."
            )
        after.setdefault(child.strip(), []).extend(parents)
    return after or None
