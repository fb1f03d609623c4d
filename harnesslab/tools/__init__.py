"""The names that go with `ToolLoop`."""

from harnesslab.tools.calls import ToolCall, ToolError
from harnesslab.tools.loop import ToolLoop, Trace, max_messages, max_turns

__all__ = ["ToolCall", "ToolError", "ToolLoop", "Trace", "max_messages", "max_turns"]
