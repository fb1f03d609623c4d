"""A compiled LangGraph as observed code. It is a copy that runs, so the user's graph never changes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast
from uuid import uuid4

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph, StateGraph

from harnesslab.data.cases import Case, is_blank
from harnesslab.data.media import readable
from harnesslab.data.values import spelling
from harnesslab.errors import InputError, choices
from harnesslab.running.observed.calls import HandedOff, Role
from harnesslab.running.observed.handles import Handle, hints_of, typed_input
from harnesslab.running.observed.trace import current_trace


class _Node(Runnable[Any, Any]):
    """A node's own work, with the trace looking on."""

    def __init__(self, role: Role, work: Runnable[Any, Any]) -> None:
        self._role, self._work = role, work

    def _call(self, work: Callable[..., Any], state: Any, config: Any, options: dict[str, Any]) -> Any:
        trace = current_trace()
        assert trace is not None
        return trace.call(self._role, lambda given: work(given, config, **options), (state,), {})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._call(self._work.invoke, input, config, options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return await self._call(self._work.ainvoke, input, config, options)


class Graph(Handle):
    is_graph = True
    interruptions = (HandedOff, GraphInterrupt)

    def __init__(self, graph: Any) -> None:
        if not isinstance(graph, CompiledStateGraph):
            raise InputError(f"observe takes a compiled StateGraph, as from .compile(), not {graph!r:.80}.")
        self._graph, builder = graph, graph.builder
        self.nodes = {
            name: getattr(node.runnable, "func", None)
            or getattr(node.runnable, "afunc", None)
            or node.runnable
            for name, node in builder.nodes.items()
        }
        routes = [
            getattr(branch.path, "func", None)
            for each in builder.branches.values()
            for branch in each.values()
        ]
        self.function = (tuple(sorted(builder.edges)), tuple(routes))
        """Its wiring, which shows a comparison whether that has changed."""

    def node_of(self, thing: Any) -> str | None:
        if not isinstance(thing, str):
            return next((name for name, function in self.nodes.items() if function == thing), None)
        if thing not in self.nodes:
            raise InputError(f"The graph has no node {thing!r}. {choices(thing, self.nodes)}")
        return thing

    @cached_property
    def _schemas(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The types of the keys of its input, and of its context."""
        builder = self._graph.builder
        hints, context = hints_of(builder.input_schema), builder.context_schema
        keys = builder.schemas[builder.input_schema]
        return {key: hints.get(key, Any) for key in keys}, hints_of(context) if context else {}

    def inputs_of(self, case: Case) -> dict[str, Any]:
        (state, context), inputs = self._schemas, readable(case.inputs)
        if "__root__" in state:  # Its state is a plain dict.
            return dict(inputs)
        taken = {
            key: inputs[name] if key == "messages" else typed_input(case, name, inputs[name], kind)
            for key, kind in (context | state).items()
            if (name := spelling(key, inputs)) and (kind is str or not is_blank(inputs[name]))
        }
        if not any(spelling(key, inputs) for key in state):
            raise InputError(
                f"No input of case {case.id!r} is a key of the graph's state. The case has: "
                f"{', '.join(inputs)}. The state has: {', '.join(state)}."
            )
        return taken

    def starter(
        self, roles: Sequence[Role], doubles: Sequence[tuple[Any, Any]]
    ) -> Callable[[dict[str, Any]], Any]:
        by_node, (state, context) = {role.node: role for role in roles}, self._schemas
        works = {name: node.bound for name, node in self._graph.nodes.items()}
        for real, double in doubles:
            if name := self.node_of(real):  # As a node of a graph, it gets what a node may ask for.
                builder = StateGraph(self._graph.builder.state_schema).add_node("double", double)
                works[name] = cast(Runnable[Any, Any], builder.nodes["double"].runnable)
        nodes = {
            name: node.copy({"bound": _Node(by_node[name], works[name]) if name in by_node else works[name]})
            for name, node in self._graph.nodes.items()
        }
        # Nothing is written to the user's checkpoints, and no cached node goes unseen.
        graph = self._graph.copy({"nodes": nodes, "checkpointer": None, "cache": None})

        async def start(inputs: dict[str, Any]) -> Any:
            final = None
            async for kind, value in graph.astream(
                {key: value for key, value in inputs.items() if key in state or key not in context},
                {"configurable": {"thread_id": str(uuid4())}},
                context={key: inputs[key] for key in context if key in inputs} if context else None,
                stream_mode=["updates", "values"],
                output_keys=graph.output_channels,
            ):
                if isinstance(value, dict) and "__interrupt__" in value:
                    raise HandedOff("the graph stopped to wait for a person")
                final = value if kind == "values" else final
            return final

        return start
