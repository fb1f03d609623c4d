"""The names that go with `ToolLoop`."""

from harnesslab.harness.tool_loop import ToolLoop, Trace, max_messages, max_turns
from harnesslab.harness.tools import ToolCall, ToolError

__all__ = ["ToolCall", "ToolError", "ToolLoop", "Trace", "max_messages", "max_turns"]
