"""A function as a tool: how it is shown to a model, and how the model's call of it is run."""

import ast
import asyncio
import inspect
import json
import re
from collections.abc import Callable, Container, Mapping
from functools import partial
from itertools import chain, islice
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model

from harnesslab.data.keys import redacted
from harnesslab.data.values import as_text, plain
from harnesslab.errors import InputError, RunStopped
from harnesslab.harness.inputs import copied
from harnesslab.harness.meter import Meter, finished, guarded, is_pending
from harnesslab.harness.prompt import problem
from harnesslab.models.loop_faults import refusal_for
from harnesslab.models.transport import is_dropped

_START = re.compile(r"^[ \t]*[`*]*(?:(?:action|call|tool):[ \t`*]*)?(\w+)\(", re.MULTILINE | re.IGNORECASE)
_END = re.compile(r"\)(?=[`*.; \t\r]*(?:#.*)?$)", re.MULTILINE)
_JSON_WORDS = {"true": True, "false": False, "null": None}
_MOST_LINES = 200


class ToolCall(BaseModel):
    """`result` is what the tool returned, `error` why it did not, and `shown` what the model was told."""

    tool: str
    arguments: dict[str, Any] = {}
    result: Any = None
    error: str | None = None
    shown: str = ""


def _without_keys(value: Any) -> Any:
    """A copy for a trace or a request, which are saved. One that holds a key becomes plain data."""
    if redacted(text := as_text(value)) == text:
        return copied(value)
    if isinstance(data := plain(value), dict):
        return {redacted(name): _without_keys(part) for name, part in data.items()}
    return list(map(_without_keys, data)) if isinstance(data, list) else redacted(text)


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "")
        if not self.name.isidentifier():
            raise InputError(f"A tool must be a function with a name, not {function!r:.80}.")
        self.parameters = inspect.signature(function, eval_str=True).parameters
        if any(
            parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            for parameter in self.parameters.values()
        ):
            raise InputError(f"Each parameter of the tool {self.name} must have a name that can be given.")
        self.description = inspect.cleandoc(function.__doc__ or "")
        try:
            self.schema = self._schema()
        except PydanticUserError:
            raise InputError(
                f"A parameter of the tool {self.name} has a type that JSON cannot give."
            ) from None

    def _schema(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (
                Any if parameter.annotation is parameter.empty else parameter.annotation,
                ... if parameter.default is parameter.empty else _without_keys(parameter.default),
            )
            for name, parameter in self.parameters.items()
        }
        return create_model(
            self.name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields
        )

    @property
    def declaration(self) -> dict[str, Any]:
        described = {
            "name": self.name,
            "description": self.description,
            "parameters": self.schema.model_json_schema(),
        }
        return {"type": "function", "function": described}

    @property
    def line(self) -> str:
        return f"{self.name}({', '.join(self.parameters)}): {' '.join(self.description.split())}".rstrip(": ")

    def given_in(self, text: str) -> Any:
        """The arguments of a call in Python's notation. Only literals are read, and nothing is run."""
        call: Any = ast.parse(text, mode="eval").body
        values = [
            *zip(self.parameters, call.args, strict=False),
            *((keyword.arg, keyword.value) for keyword in call.keywords),
        ]
        if len(dict(values)) < len(call.args) + len(call.keywords):
            raise ValueError
        return {name: ast.literal_eval(_BareWords().visit(node)) for name, node in values}


class _BareWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_JSON_WORDS.get(node.id, node.id))


def _is_python(text: str) -> bool:
    try:
        ast.parse(text, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def call_in_text(reply: str, tools: Container[str]) -> tuple[str, str] | None:
    """The name and the text of the first call that has its lines to itself.

    A call of an unknown tool counts only at the very start, since an answer may quote code.
    """
    for start in _START.finditer(reply):
        if start[1] in tools or not reply[: start.start()].strip():
            texts = [
                reply[start.start(1) : end.end()]
                for end in islice(_END.finditer(reply, start.end()), _MOST_LINES)
            ]
            unreadable = (text for text in texts[:1] if "\n" not in text)
            if text := next(chain(filter(_is_python, texts), unreadable), None):
                return start[1], text
    return None


def run_tool(
    tools: Mapping[str, Tool], name: str, arguments: str, meter: Meter, *, is_json: bool
) -> ToolCall:
    """The model's mistakes and the tool's own exceptions go back to it. A lost connection does not."""

    def failed(error: str, shown: str | None = None) -> ToolCall:
        return ToolCall(
            tool=name, arguments=_without_keys(given), error=redacted(error), shown=f"Error: {shown or error}"
        )

    given: dict[str, Any] = {}
    if not (tool := tools.get(name)):
        return failed(f"there is no tool {name}. The tools are: {', '.join(tools)}")
    try:
        data = json.loads(arguments or "{}") if is_json else tool.given_in(arguments)
        valid = tool.schema.model_validate(data)
        given = {name: value for name, value in valid if name in valid.model_fields_set}
    except ValidationError as error:
        return failed("; ".join(map(problem, error.errors()[:5])))
    except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError):
        return failed(f"the arguments cannot be read. The tool is {tool.line}")
    meter.has_used_tools = True
    try:
        result = guarded(partial(tool.function, **copied(given)), ())
        if is_pending(result):
            result = asyncio.run_coroutine_threadsafe(finished(result), meter.loop).result()
    except ToolError as error:
        return failed(redacted(str(error)))
    except Exception as error:
        if refusal := refusal_for(error):
            raise refusal from None
        if meter.fault or isinstance(error, (InputError, RunStopped, *meter.transient)) or is_dropped(error):
            raise
        # The message may be a dependency's, and must not make requests vary with its version.
        return failed(f"{type(error).__name__}: {error}", f"the tool raised {type(error).__name__}")
    result = _without_keys(result)
    return ToolCall(tool=name, arguments=_without_keys(given), result=result, shown=as_text(result))


class ToolError(Exception):
    """Tells the model why its call failed. Of a tool's other exceptions it is told only the type."""
