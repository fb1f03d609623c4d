"""A step in which the model calls tools until it answers, or until a guardrail stops it.

The wording here goes into requests. Changing it needs a new version of the recording format.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from harnesslab.errors import InputError, require_count
from harnesslab.harness.context import Context
from harnesslab.harness.prompt import Prompt, without_reasoning
from harnesslab.models.base import Reply
from harnesslab.tools.calls import Tool, ToolCall, call_in_text, run_tool

_TOOLS = "To use a tool, reply with one call and nothing else. The tools are:\n{tools}"
_FEEDBACK = "An earlier try was rejected: {reason}"


class Trace(BaseModel, extra="forbid"):
    """The output of a tool loop: what was done, beside what was said.

    Attributes
    ----------
    calls
        Each tool call in order, with what the tool really returned.
    answer
        The model's last words. None if a guardrail ended the loop, for the reason in `stopped`.
    turns, messages
        The model's replies so far, and the messages in its context.
    """

    calls: list[ToolCall] = []
    answer: str | None = None
    stopped: str | None = None
    turns: int = 0
    messages: int = 0

    def results(self, tool: str) -> list[Any]:
        """What each call of that tool returned, leaving out those that failed."""
        return [call.result for call in self.calls if call.tool == tool and call.error is None]


Message = dict[str, Any]
Guardrail = Callable[[Trace], str | None]
Hook = Callable[[ToolCall], str | None]


@dataclass(frozen=True)
class _MaxTurns:
    count: int

    def __call__(self, trace: Trace) -> str | None:
        return f"it reached {self.count} turns" if trace.turns >= self.count else None


def max_turns(count: int) -> Guardrail:
    require_count("max_turns", count, 1)
    return _MaxTurns(count)


def max_messages(count: int) -> Guardrail:
    require_count("max_messages", count, 1)
    return lambda trace: f"it reached {count} messages" if trace.messages >= count else None


@dataclass(frozen=True)
class ToolLoop:
    """A step's `run`, or a part of one: call it with `(inputs, context)` inside a sync function.

    Parameters
    ----------
    tools
        Sync or async functions. The model is shown their names, parameters and docstrings. It is
        told of a bad call or a tool's exception, and may try again.
    guardrails
        Each is asked before every turn and between the calls of one, and stops the loop by returning
        a reason. Unless one of them is a `max_turns`, `max_turns(15)` is added.
    after_tool
        Each gets every `ToolCall` in turn. Text that it returns is what the model is shown.
    native
        False lists the tools in the prompt and reads `name(arguments)` from the reply, for a model
        that has no tool calls of its own.

    Examples
    --------
    >>> import harnesslab as hl
    >>> def add(a: int, b: int) -> int:
    ...     return a + b
    >>> replies = iter(["add(2, b=3)", "5"])
    >>> model = hl.testing.ScriptedModel(lambda call: next(replies))
    >>> step = hl.Step("sum", ToolLoop(Prompt("Add 2 and 3."), [add], native=False))
    >>> trace = hl.run(step, {}, model=model).outputs["sum"]
    >>> trace.results("add"), trace.answer
    ([5], '5')
    """

    prompt: Prompt
    tools: Sequence[Callable[..., Any]]
    _: KW_ONLY
    guardrails: Sequence[Guardrail] = ()
    after_tool: Sequence[Hook] = ()
    native: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, Prompt) or self.prompt.output or self.prompt.parse:
            raise InputError("A ToolLoop takes a Prompt with no output or parse: its output is its trace.")
        if len(self._by_name) < max(1, len(self.tools)):
            raise InputError("A ToolLoop needs one or more tools, each with a name of its own.")
        if any(map(inspect.iscoroutinefunction, [*self.guardrails, *self.after_tool])):
            raise InputError("A ToolLoop's guardrails and hooks must be sync functions.")

    @property
    def names(self) -> list[str]:
        return self.prompt.names

    @cached_property
    def _by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in map(Tool, self.tools)}

    def _request(self, inputs: Mapping[str, Any], feedback: str | None) -> dict[str, Any]:
        tools = self._by_name.values()
        request = self.prompt.request(inputs)
        messages = request["messages"]
        if feedback:
            told = _FEEDBACK.format(reason=feedback)
            if messages[-1]["role"] == "user" and isinstance(messages[-1]["content"], str):
                messages[-1]["content"] += f"\n\n{told}"
            else:
                messages.append({"role": "user", "content": told})
        if self.native:
            return request | {"tools": [tool.declaration for tool in tools]}
        system = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
        system.append(_TOOLS.format(tools="\n".join(tool.line for tool in tools)))
        return request | {"messages": [{"role": "system", "content": "\n\n".join(system)}, *messages]}

    @cached_property
    def _guardrails(self) -> Sequence[Guardrail]:
        is_limited = any(isinstance(guardrail, _MaxTurns) for guardrail in self.guardrails)
        return self.guardrails if is_limited else [*self.guardrails, max_turns(15)]

    def _stops(self, trace: Trace) -> bool:
        reasons = (guardrail(trace) for guardrail in self._guardrails)
        trace.stopped = next(map(str, filter(None, reasons)), None)
        return trace.stopped is not None

    def _asked(self, reply: Reply) -> tuple[Message, list[tuple[Message, str, str]]]:
        """The reply as a message; and for each call, the message to answer in, the name and the text."""
        if not self.native:
            name, text = call_in_text(without_reasoning(reply.text), self._by_name) or ("", "")
            return {"role": "assistant", "content": text}, [({"role": "user"}, name, text)] if name else []
        # Arguments that were cut off may still be valid.
        calls = () if reply.flaw else reply.tool_calls or ()
        asked = []
        for call in calls:
            message, function = {"role": "tool", "tool_call_id": call["id"]}, call["function"]
            asked.append((message, function["name"], function["arguments"]))
        said = {"role": "assistant", "content": reply.text or None, "tool_calls": calls}
        return said | dict(reply.reasoning or {}), asked

    def __call__(self, inputs: Mapping[str, Any], context: Context) -> Trace:
        tools, meter, trace = self._by_name, context.model, Trace()
        request = self._request(inputs, context.feedback)
        messages = request["messages"]
        trace.messages = len(messages)
        while trace.answer is None and not trace.stopped and not self._stops(trace):
            reply = meter.call_from_thread(request | {"messages": list(messages)})
            said, asked = self._asked(reply)
            messages.append(said)
            for number, (message, name, arguments) in enumerate(asked):
                if number and self._stops(trace):
                    break
                trace.calls.append(call := run_tool(tools, name, arguments, meter, is_json=self.native))
                for hook in self.after_tool:
                    call.shown = call.shown if (text := hook(call)) is None else str(text)
                messages.append(message | {"content": call.shown})
                trace.messages = len(messages)
            trace.turns += 1
            if not asked:
                trace.answer = without_reasoning(reply.text).strip()
                trace.stopped = reply.flaw and f"its last reply was {reply.flaw}"
        return trace
