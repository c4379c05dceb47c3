"""What text can spell, in frames and in files alike. Patterns suit both `re` and Arrow."""

from apportion.core.arrays import Bools, Ints

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|[+-]?inf(?:inity)?"
CODE = r"0\d+"  #: such as 007, which is no quantity
OFFSET = r"(?:Z|[+-]\d\d(?::?\d\d)?)"
DATE_IN_FIGURES = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
#: Codes of the most used currencies. Any three capitals would make a price of SKU 12.
CURRENCY_CODE = (
    "AED|ARS|AUD|BDT|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|"
    "MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)

_MARK = "[-?.\N{EN DASH}\N{EM DASH}]"
#: What programs write for "no value" among numbers or dates. Among other text it is a word.
MISSING = rf"n/?a|#n/a|<na>|nan|nat|null|none|\\n|{_MARK}"
#: Those, and what people or failed formulas leave where a number should be.
PLACEHOLDER = rf"{MISSING}|(?:{_MARK}|[*_])+|n\.?/?a\.?|nil|missing|unknown|tbd|#[\w/]+[!?]?"

_FEW_LEVELS = 12


def are_levels(counts: Ints, words: Bools) -> bool:
    """Whether words recur among a few numbers, as in 2, 3, 4, 5more. A slip would be rare."""
    needed = max(3 * words.sum(), counts.sum() / 50)
    return len(counts) <= _FEW_LEVELS and counts[words].sum() >= needed
