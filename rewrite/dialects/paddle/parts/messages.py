"""Pairs each send_and_recv with the block that a heter_listen_and_serv runs for its message."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from attrs import frozen

from rewrite.dialects.paddle.parts.deadlock import shapes_differ
from rewrite.ir.graph import Block, Graph, Op, program_order

#: Paddle's runtime puts this into every message. No program declares it.
_BOOKKEEPING = "microbatch_id"


@frozen
class Handler:
    part: str
    message: str
    block: Block
    endpoint: str


@frozen
class Delivery:
    sender: str
    op: Op
    handler: Handler

    @property
    def names(self) -> list[str]:
        return sent_names(self.op)


def sent_names(op: Op) -> list[str]:
    return [name for name in op.attr("send_var_name") or () if name != _BOOKKEEPING]


def deliveries(parts: Mapping[str, Graph], faults: list[str]) -> list[Delivery]:
    """The messages that arrive, each after the one that makes its sender run."""
    handlers = [h for part, graph in parts.items() for h in _handlers(part, graph, faults)]
    by_message: dict[str, list[Handler]] = {}
    for handler in handlers:
        by_message.setdefault(handler.message, []).append(handler)
    by_block: dict[Block, list[Delivery]] = {}
    for part, graph in parts.items():
        for op in _ops(graph, "send_and_recv"):
            message = op.attr("message_name")
            side = "previous_endpoints" if op.attr("mode") == "backward" else "next_endpoints"
            served = [h for h in by_message.get(message, ()) if h.part != part]
            reached = [h for h in served if h.endpoint in op.attr(side)]
            if not served:
                faults.append(f"{part} sends the message {message}, which no other part serves")
            elif not reached:
                faults.append(
                    f"{part} sends the message {message} to {list(op.attr(side))}, "
                    f"but {served[0].part} listens at {served[0].endpoint}"
                )
            found = [Delivery(part, op, handler) for handler in reached or served]
            by_block.setdefault(_outermost(op.block), []).extend(found)
    addressed = {each.handler for found in by_block.values() for each in found}
    arrived = [each for graph in parts.values() for each in by_block.pop(graph.root, ())]
    for delivery in arrived:  # Grows as it is read.
        arrived += by_block.pop(delivery.handler.block, ())
        faults += _clashes(delivery)
    running = {delivery.handler for delivery in arrived}
    for handler in handlers:
        waits = f"{handler.part} waits for the message {handler.message}"
        if handler not in addressed:
            faults.append(f"{waits}, which no other part sends")
        elif handler not in running:
            faults.append(f"deadlock: {waits}, whose sender waits for a message too")
    return arrived


def _ops(graph: Graph, type: str) -> list[Op]:
    return sorted(graph.by_type.get(type, ()), key=program_order)


def _handlers(part: str, graph: Graph, faults: list[str]) -> Iterator[Handler]:
    for listener in _ops(graph, "heter_listen_and_serv"):
        routes = [route.rpartition(":") for route in listener.attr("message_to_block_id")]
        if len(routes) != len(listener.blocks):
            faults.append(
                f"{part} serves {len(routes)} messages with {len(listener.blocks)} blocks"
            )
        # Blocks that come from a file are named by their index, and new ones by their place.
        by_index = {str(b.native or place): b for place, b in enumerate(listener.blocks, 1)}
        indexed = by_index.keys() == {index for _, _, index in routes}
        for (message, _, index), block in zip(routes, listener.blocks, strict=False):
            served = by_index[index] if indexed else block
            yield Handler(part, message, served, listener.attr("endpoint"))


def _outermost(block: Block) -> Block:
    while block.owner is not None and not block.served:
        block = block.owner.block
    return block


def _clashes(delivery: Delivery) -> Iterator[str]:
    blocks = delivery.op.block, delivery.handler.block
    for name in delivery.names:
        ends = [block.last.get(variable) for block in blocks if (variable := block.find(name))]
        if len(ends) == 2 and ends[0] and ends[1]:
            sent, received = ends[0].type, ends[1].type
            dtypes = {sent.dtype, received.dtype} - {None}
            if len(dtypes) > 1 or shapes_differ(sent.shape or None, received.shape or None):
                yield (
                    f"{delivery.sender} sends {name} as {sent}, "
                    f"but {delivery.handler.part} receives it as {received}"
                )
