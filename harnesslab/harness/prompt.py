"""A prompt template, and the reading of its reply.

The wording here goes into requests, and recordings find their replies by request. Changing it
needs a new version of the recording format.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from harnesslab.data.media import readable
from harnesslab.data.values import as_text
from harnesslab.errors import InputError, require_count
from harnesslab.harness.content import Message, content_of, message_content, turns_in
from harnesslab.harness.inputs import Inputs
from harnesslab.harness.template import Placeholder, fill, opening_line, placeholders, required_names

_FENCED = re.compile(
    r"([`~])\1{2,}+[ \t]*(?:[a-z][\w+-]*[ \t]*\r?\n(?!\s*\1+\Z)|json)?(.*?)(?<!\1)\1{3,}",
    re.DOTALL | re.IGNORECASE,
)
_TAGS = ("think", "thinking", "thought", "reasoning", "reflection", "scratchpad", "seed:think")
_REASONING = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {"[think]": "[/think]", "◁think▷": "◁/think▷"}
_REASONING["<|channel|>analysis"] = "<|channel|>final<|message|>"
_BLOCKS = "|".join(rf"{re.escape(start)}.*?(?:{re.escape(end)}|\Z)" for start, end in _REASONING.items())
_LEADING_BLOCKS = re.compile(rf"(?:\s*(?:{_BLOCKS}))+\s*", re.DOTALL | re.IGNORECASE)
# Some chat templates put the opening tag in the prompt. A tag in quotes is only being talked about.
_UNOPENED_BLOCK = re.compile(r"(?:(?!</?think>).)*+(?<![`'\"])</think>\s*", re.DOTALL | re.IGNORECASE)
_JSON_START = re.compile(r'\s*(?:[`~]{3,}\w*)?[\s\[]*[\[{]\s*"')
_SCHEMA = "Reply with one JSON object that fits this schema, and nothing else:\n{schema}"
_FEEDBACK = "That answer was rejected: {reason}\nGive the corrected answer only, in the same format."


class Malformed(Exception):
    """A reply does not have the shape that its prompt asks for."""


@dataclass(frozen=True)
class Prompt:
    """One model call, made from a template.

    Parameters
    ----------
    template
        The user message. `{name}`, `{name.field}` and `{name:.2f}` stand for inputs. JSON needs no escaping.
        An image or a PDF is sent at its place in the text. A list of chat messages is sent as turns if its
        placeholder has the first line to itself.
    system
        The system message, with the same fields.
    output
        A pydantic model. The reply is validated against it here, whatever the server supports,
        and a reply that does not fit is rejected. Without `examples`, the model is shown the schema.
    examples
        Worked examples, as pairs of a user message and its answer. The message may be a file, or a list
        of texts and files.
    fields
        More fields for the templates, each a function of the inputs.
    parse
        Turns the reply, after `output`, into the step's output. A `ValueError` rejects the reply.
    max_tokens
        A limit on the reply's length. A reply that is cut off counts as wrong.
    structured_output
        Has the server hold this prompt's replies to `output`, as the model's option does for every prompt.

    Examples
    --------
    >>> Prompt('Reply like {"team": "billing"}. {text}').request({"text": "Refund?"})
    {'messages': [{'role': 'user', 'content': 'Reply like {"team": "billing"}. Refund?'}]}
    """

    template: str
    _: KW_ONLY
    system: str | None = None
    output: type[BaseModel] | None = None
    examples: Sequence[tuple[Any, Any]] = ()
    fields: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    parse: Callable[[Any], Any] | None = None
    max_tokens: int | None = None
    structured_output: bool = False

    def __post_init__(self) -> None:
        if self.output is not None and not (
            isinstance(self.output, type) and issubclass(self.output, BaseModel)
        ):
            raise InputError(f"A prompt's output must be a pydantic model class, not {self.output!r}.")
        if self.structured_output and self.output is None:
            raise InputError("structured_output needs output=, the schema that replies are held to.")
        if self.max_tokens is not None:
            require_count("max_tokens", self.max_tokens, 1)
        if any(map(inspect.iscoroutinefunction, [*self.fields.values(), self.parse])):
            raise InputError("A prompt's fields and parse must be sync functions.")

    @property
    def _templates(self) -> tuple[str, str]:
        return self.system or "", self.template

    @property
    def names(self) -> list[str]:
        """The inputs that the templates need, whatever other inputs there are."""
        names = required_names(self._templates, reserved=("output", "expected"))
        return [name for name in names if name not in self.fields]

    def placeholders(self, names: Iterable[str]) -> Mapping[str, Placeholder]:
        """What would be filled in from inputs of these names. Refuses a placeholder that would not be."""
        return placeholders(self._templates, (*self.fields, *map(str, names)))

    def _conversation(
        self, inputs: Inputs, value_of: Callable[[str], Any]
    ) -> tuple[list[Message], str | None]:
        """The turns that open the template, and what is left of it, if anything."""
        turns, rest = list[Message](), self.template
        while opening := opening_line(rest, self.placeholders(inputs.names)):
            placeholder, after = opening
            value = placeholder.filled(value_of(placeholder.name))
            if isinstance(value, str) and placeholder.name in (*self.fields, *inputs.outputs):
                break  # Text that a model or a field has written stays text.
            with placeholder.refusing():
                messages = turns_in(value, (placeholder.name, *placeholder.path)[-1])
            if messages is None or not (turns or messages or after):
                break
            turns, rest = turns + messages, after
        return turns, rest if rest or not turns else None

    def request(
        self,
        inputs: Mapping[str, Any],
        feedback: str | None = None,
        previous: str | None = None,
        *,
        as_turns: bool = True,
    ) -> dict[str, Any]:
        """The request for these inputs; on a retry, with the `previous` reply and its `feedback`.

        Unless `as_turns`, a conversation is quoted wherever it stands.
        """
        inputs = inputs if isinstance(inputs, Inputs) else Inputs(readable(inputs))
        known, computed = self.placeholders(inputs.names), dict[str, Any]()

        def value_of(name: str) -> Any:
            if name not in computed:
                computed[name] = self.fields[name](inputs) if name in self.fields else inputs[name]
            return computed[name]

        system = [content_of(fill(self.system, known, value_of))] if self.system else []
        if system and not isinstance(system[0], str):
            raise InputError("A system message cannot hold an image or a PDF. Put it in the template.")
        turns, question = self._conversation(inputs, value_of) if as_turns else ([], self.template)
        while turns and turns[0]["role"] == "system" and isinstance(turns[0]["content"], str):
            system.append(turns.pop(0)["content"])  # Many servers take only one, at the start.
        extra: dict[str, Any] = {"max_tokens": self.max_tokens} if self.max_tokens else {}
        if self.output:
            extra["schema"] = self.output.model_json_schema()
            if self.structured_output:
                extra["structured_output"] = True
            if not self.examples:
                system.append(_SCHEMA.format(schema=json.dumps(extra["schema"], sort_keys=False)))
        messages = [_message("system", "\n\n".join(map(str, system)))] if system else []
        for asked, answer in self.examples:
            messages += [_message("user", _example(asked)), _message("assistant", as_text(answer))]
        messages += turns
        if question is not None:
            messages.append(_message("user", content_of(fill(question, known, value_of))))
        if feedback is not None:
            said = previous if previous and previous.strip() else "(no answer)"
            messages += [_message("assistant", said), _message("user", _FEEDBACK.format(reason=feedback))]
        return {"messages": messages} | extra

    def read(self, text: str) -> Any:
        """The step's output for a reply's text. Raises `Malformed`."""
        answer = without_reasoning(text)
        if answer == text or not asks_for_reasoning(" ".join(self._templates), text):
            return self._read(answer)
        # The prompt asks for these tags, so they may be the answer itself, or what `parse` looks for.
        if answer:
            with suppress(Exception):
                return self._read(answer)
        return self._read(text)

    def _read(self, text: str) -> Any:
        value: Any = text.strip()
        try:
            if self.output:
                value = self.output.model_validate_json(unfenced(value))
            return self.parse(value) if self.parse else value
        except ValidationError as error:
            raise Malformed("; ".join(map(problem, error.errors()[:5]))) from None
        except json.JSONDecodeError:
            raise Malformed("the reply is not valid JSON") from None
        except ValueError as error:
            raise Malformed(str(error)) from None


def _message(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def _example(question: Any) -> Any:
    try:
        return question if type(question) is str else message_content(readable({"": question})[""])
    except ValueError as error:
        raise InputError(f"A prompt's example cannot be sent: {error}") from None


def without_reasoning(text: str) -> str:
    """A reply without the reasoning that comes before its answer. Reasoning that never ends leaves none.

    Examples
    --------
    >>> without_reasoning("<think>Not shipping.</think> billing")
    'billing'
    """
    reasoning = _LEADING_BLOCKS.match(text)
    if not reasoning and not _JSON_START.match(text):  # JSON may quote the tag.
        reasoning = _UNOPENED_BLOCK.match(text)
    return text[reasoning.end() :] if reasoning else text


def asks_for_reasoning(prompt: str, reply: str) -> bool:
    """Whether a reply opens with a tag for reasoning that the prompt itself names."""
    opening = reply.lstrip()[:20].lower()
    return any(opening.startswith(tag) and tag in prompt.lower() for tag in _REASONING)


def unfenced(reply: str) -> str:
    """A reply without the code fence that models often put around JSON."""
    fenced = _FENCED.fullmatch(reply.strip())
    return (fenced[2] if fenced else reply).strip()


def problem(error: Mapping[str, Any]) -> str:
    """One validation error in words of our own, because pydantic's change between its versions."""
    where = ".".join(map(str, error["loc"])) or "the reply"
    match error["type"]:
        case "json_invalid" | "string_unicode":
            return "the reply is not valid JSON"
        case "missing":
            return f"{where} is missing"
        case "extra_forbidden":
            return f"{where} is not a field"
        case "value_error" | "assertion_error":
            return f"{where}: {error['ctx']['error']}"
        case "literal_error" | "enum":
            return f"{where} is not one of the allowed values"
        case _:
            return f"{where} has the wrong type or an invalid value"
