"""What a provider blames for an error.

Frameworks keep a provider's words but not its fields, and many errors have no code, so text decides.
"""

import re
from typing import Literal

Blame = Literal["model", "blocked", "too long", "unreadable", "quota", "key", "passing"]

# The first that fits counts. The first two quote the model or the input, which may hold any words.
_PATTERNS: dict[Blame, str] = {
    "model": r"tool_use_failed|json_validate_failed|output_parse_failed|failed_generation"
    r"|malformed[_ ](?:function[_ ]call|tool_use|model_output)|unexpected_tool_call"
    r"|invalid sequence as part of ToolUse|(?:error parsing|failed to parse) tool call"
    r"|model produced output that does not match",
    "blocked": r"content_filter|flagged_input|invalid_prompt|content_?policy_?violation"
    r"|content (?:management|filtering) policy|flagged as potentially violating",
    "too long": r"context_length_exceeded|exceed_context_size_error|string_above_max_length"
    r"|ContextWindowExceeded|(?:prompt|input)[_ ](?:is )?too[_ ]long|max(?:imum)? (?:context|prompt) length"
    r"|exceeds? (?:the )?(?:maximum number of tokens|(?:available )?context (?:size|window|limit))"
    r"|input tokens exceed|longer than the (?:model's context|maximum model) length"
    r"|reduce the length of the messages|request_too_large|too many input tokens|maximum input length",
    "unreadable": r"invalid_image|image_parse_error|image_too_large|image (?:dimensions )?exceeds?"
    r"|(?:could not|unable to) process (?:input )?image"
    r"|PDF specified was not valid|maximum of \d+ PDF pages|document has no pages",
    "quota": r"insufficient_quota|credit_balance_exhausted|billing_not_active"
    r"|spend_limit_(?:exceeded|reached)|too many tokens per day"
    r"|credit balance is too low|reached your specified [\w ]*API usage limits|ServiceQuotaExceededException"
    r"|quotaId\W+\w*PerDay",
    "key": r"API_KEY_INVALID|API key (?:not valid|expired)|ExpiredToken|UnrecognizedClientException"
    r"|InvalidSignatureException|security token included in the request is (?:expired|invalid)",
    "passing": r"ThrottlingException|ModelErrorException",
}


def blame_in(text: str) -> Blame | None:
    """What an error's text blames. "model" is a reply that the provider could not parse.

    Examples
    --------
    >>> blame_in("prompt is too long: 210000 tokens > 200000 maximum"), blame_in("no such model")
    ('too long', None)
    """
    return next((blame for blame, words in _PATTERNS.items() if re.search(words, text, re.IGNORECASE)), None)
