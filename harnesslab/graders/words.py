"""Text apart from its letter case, punctuation and Unicode form."""

import re
import unicodedata
from functools import lru_cache

from harnesslab.data.parsing import with_plain_minus

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space after a word, and Korean
# puts none before a particle.
_UNSPACED = "[\u0e00-\u109f\u1780-\u17ff\u3005-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
# \w leaves out accents and the vowel signs of Indian scripts.
_LETTER = rf"(?!{_UNSPACED})[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]"
# These marks are part of what is said: 1.5, 3/4, -5, .5, 5%, C#, A-.
_MEANINGFUL = r"(?<=\d).\d|(?<!\w)-[$€£]?\.?\d|(?<![\w.])\.\d|%|(?<=\w)[#-](?!\w)"
_MARK = re.compile(rf"(?=[^\w ]|_)(?!{_MEANINGFUL}).")


def folded(text: str) -> str:
    """In one letter case and one Unicode form, with single spaces."""
    return " ".join(with_plain_minus(unicodedata.normalize("NFKC", text)).casefold().split())


@lru_cache(256)
def bare(text: str, gap: str = " ") -> str:
    """Folded, and with `gap` for each punctuation mark. Text that is all punctuation keeps it.

    Examples
    --------
    >>> bare("**Billing**, -1.5%!"), bare("U.S.", ""), bare("?")
    ('billing -1.5%', 'us', '?')
    """

    def replacement(mark: re.Match[str]) -> str:
        kind = unicodedata.category(mark[0])
        return "" if kind == "Cf" else gap if kind.startswith("P") or mark[0] == "`" else mark[0]

    return " ".join(_MARK.sub(replacement, folded(text)).split()) or folded(text)


def mentions(text: str, name: str) -> bool:
    """Whether `name` is in `text`, and not as a piece of a longer word or of a decimal number."""
    before = "" if re.match(_UNSPACED, name) else rf"(?<!{_LETTER})(?!(?<=\d\.)\d)"
    after = "" if re.match(_UNSPACED, name[-1:]) else rf"(?!{_LETTER}|(?<=\d)\.\d)"
    return bool(re.search(before + re.escape(name) + after, text))
