"""The verdict in a judge's reply. A reply that can be read both ways has none."""

import re

from harnesslab.harness.verdict import Verdict

# Both words of each language, since to read only "no" in Spanish would make every verdict a rejection.
_YES = "yes|s[íìi]|sim|oui|ja|tak|evet|да|是的?|はい|예|네"
_NO = "no|não|non|nein|nee|nej|nei|nie|hay\u0131r|нет|否|不是|いいえ|아니[요오]"
# "No doubt it is right", "No-one" and "Yes?" are no verdicts.
_END = r"(?![-']\w|\?)(?:(?! *\w)| +(?=(?:i|it|the|this|that|they|because|as)\b))"
_WORD = rf"(?:(?P<yes>{_YES})|{_NO})\b{_END}"
_ALONE = r"(?:(?P<right>true|correct)|false|incorrect)(?=[.,!*]|\s*$)"
_ANYWHERE = re.compile(rf"\b{_WORD}(?!\.? ?\d)", re.IGNORECASE)
_OPENING = re.compile(rf"\W*(?:answer\W+)?(?:{_WORD}|{_ALONE})", re.IGNORECASE)
_LABEL = r"""(?<![\w"'\u2018\u201c])(?:(?P<final>final (?:verdict|answer))|verdict)|"verdict(?=" *:)"""
_LABELLED = re.compile(rf"(?:{_LABEL})[\s*_\"]*[-:=>\n\u2014]\W*(?:{_WORD}|{_ALONE})", re.IGNORECASE)
_SECOND_THOUGHTS = re.compile(r"\b(at first (sight|glance)|on second thought|wait[,.!])", re.IGNORECASE)
_QUOTED = re.compile(r"""(["\u201c][^"\u201d\n]*["\u201d]|['`\u2018]\w+[.,]?['`\u2019])(?=.*\w)""")
_CONCLUSION = re.compile(
    r"(?:^\W*(?:x\W+)?|\b(?:actually|so|correction|(?:my|so the) (?:answer|verdict) is)\W+)"
    r"(\w+ *(?:[^\w ]|$).?)",
    re.IGNORECASE | re.MULTILINE,
)
_NEW_SENTENCE = re.compile(r"(^|[.!?\n])\W*((so|my|the|overall)\W+)*\Z", re.IGNORECASE)


def _is_yes(word: re.Match[str]) -> bool:
    return bool(word["yes"] or word.groupdict().get("right"))


def _is_contradicted(word: re.Match[str], by: str) -> bool:
    return any(_is_yes(other) != _is_yes(word) for other in _ANYWHERE.finditer(_QUOTED.sub("", by)))


def verdict_in(reply: str) -> Verdict | None:
    """From a line such as "Verdict: yes", or else from the first word.

    Examples
    --------
    >>> [verdict_in(reply) for reply in ("[ ] Yes [x] No", "No doubt")], verdict_in("No, it is late.").reason
    ([None, None], 'it is late.')
    """
    labels, opening = list(_LABELLED.finditer(reply)), _OPENING.match(reply)
    # A label inside a sentence may be the output's own, so it counts only if there is nothing else.
    labelled = [label for label in labels if _NEW_SENTENCE.search(reply, 0, label.start())]
    if not (labelled or opening):
        labelled = labels
    word = labelled[-1] if labelled else opening
    if word is None:
        return None
    before, after = reply[: word.start()], reply[word.end() :]
    reason = re.sub(r"^\W+", "", after).strip()
    if labelled:  # A reason may use either word, but not as a conclusion or as another option.
        line, _, later = after.partition("\n")
        rest = "\n".join([line, *_CONCLUSION.findall(_QUOTED.sub("", later))])
    else:
        rest = after
    if _SECOND_THOUGHTS.search(after) or _is_contradicted(word, rest):
        return None
    # A verdict that closes the reply overrules a first word, and a final one overrules any other.
    rivals = [*labelled, opening if reason else None]
    if labelled and not word["final"] and any(rival and _is_yes(rival) != _is_yes(word) for rival in rivals):
        return None
    return Verdict(_is_yes(word), reason or before.strip(" \n*#{<"))
