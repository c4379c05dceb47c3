"""The library's remedies, as they are typed into a shell."""

import shlex
from collections.abc import Callable, Iterable, Sequence

from apportion.core.errors import Message
from apportion.core.printing import bullets

_FLAGS = {
    "tiers": "tier", "groups": "group", "owners": "owner", "ids": "id", "X_test": "test",
    "rng": "seed",
}  # fmt: skip


def with_flags(message: str) -> str:
    """An error or a note, with flags in place of keywords. All other text stays as it is."""
    return message.reworded(_WORDINGS) if isinstance(message, Message) else message


def note_lines(notes: Iterable[str]) -> list[str]:
    """One wrapped item for each note, with flags."""
    return bullets(map(with_flags, notes))


def screen(*sections: Sequence[str], notes: Sequence[str]) -> str:
    """The sections that have any lines, and then the notes."""
    sections += (["Notes", *note_lines(notes)] if notes else [],)
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _flag(keyword: str, value: str | list[str] | bool = True) -> str:
    name = _FLAGS.get(keyword, keyword).replace("_", "-")
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    text = value if isinstance(value, str) else ",".join(value)
    return f"--{name} {text!r}" if " " in text else f"--{name} {text}"


def _items(*names: str) -> str:
    """Names for a flag that splits its value at commas."""
    quoted = ('"' + n.replace('"', '""') + '"' if "," in n or '"' in n else n for n in names)
    return ",".join(map(shlex.quote, quoted))


#: For each kind of `remedy`, its wording from its facts.
_WORDINGS: dict[str, Callable[..., str]] = {
    "option": _flag,
    "categories": lambda name: f"give --categories {_items(name)}",
    "drop columns": lambda *names: f"add --ignore {_items(*names)}",
    "drop extra column": lambda: "Leave it out with --ignore.",
    "drop leak": lambda: "leave it out with --ignore",
    "drop id": lambda name: (
        f"Leave it out with --ignore {_items(name)}, or name the rows by it with "
        f"--id {shlex.quote(name)}."
    ),
    "fill gap": lambda: "Replace it or drop the row.",
}
