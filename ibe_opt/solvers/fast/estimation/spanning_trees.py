"""The arcs that carry mass, as rooted trees, and the network simplex's operations on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.estimation.rows import step

NONE = -1
# The direction of the arc between a node and its parent.
DOWN, UP = 1.0, -1.0

_LINKS = ("parent", "child", "next", "previous", "depth", "root")
NODE = np.dtype(
    [(name, np.uint32 if name == "depth" else np.int32) for name in _LINKS]
    + [(name, np.float64) for name in ("direction", "length", "flow", "inflow")]
)


class Forest(NamedTuple):
    """Each node holds the arc to its parent. Along an arc, height rises by its length."""

    nodes: NDArray[np.void]
    heights: Floats
    levels: Floats
    spans: Floats
    order: Ints

    @classmethod
    def of_size(cls, size: int) -> "Forest":
        return cls(np.zeros(size, NODE), np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size, np.uint32))


@step
def clear(forest: Forest, size: int) -> None:
    for index in range(size):
        node = forest.nodes[index]
        node.parent = node.child = NONE


@step
def attach(nodes: NDArray[np.void], index: int, parent: int, direction: float, length: float, flow: float) -> None:
    node, sibling = nodes[index], nodes[parent].child
    node.parent, node.next, node.previous = parent, sibling, NONE
    node.direction, node.length, node.flow = direction, length, flow
    if sibling != NONE:
        nodes[sibling].previous = index
    nodes[parent].child = index


@step
def detach(nodes: NDArray[np.void], index: int) -> None:
    node = nodes[index]
    if node.parent == NONE:
        return
    if node.previous == NONE:
        nodes[node.parent].child = node.next
    else:
        nodes[node.previous].next = node.next
    if node.next != NONE:
        nodes[node.next].previous = node.previous
    node.parent = NONE


@step
def rehang(
    nodes: NDArray[np.void], index: int, top: int, parent: int, direction: float, length: float, flow: float
) -> None:
    """Cut the subtree under `top` loose, and hang it from `parent` by its node `index`."""
    while True:
        node = nodes[index]
        above, old = node.parent, (-node.direction, node.length, node.flow)
        detach(nodes, index)
        attach(nodes, index, parent, direction, length, flow)
        if index == top:
            return
        index, parent = above, index
        direction, length, flow = old


@step
def root_of(nodes: NDArray[np.void], index: int) -> int:
    while nodes[index].parent != NONE:
        index = nodes[index].parent
    return index


@step
def descend(forest: Forest, top: int) -> int:
    """List the subtree under `top` in `order`, parents first, and set its depths and heights. Returns its size."""
    nodes, heights, order = forest.nodes, forest.heights, forest.order
    node = nodes[top]
    if node.parent == NONE:
        node.depth, heights[top] = 0, 0.0
    else:
        node.depth, heights[top] = nodes[node.parent].depth + 1, heights[node.parent] + node.direction * node.length
    order[0], size, done = top, 1, 0
    while done < size:
        index = order[done]
        child, depth, height = nodes[index].child, nodes[index].depth + 1, heights[index]
        while child >= 0:
            node = nodes[child]
            node.depth, heights[child] = depth, height + node.direction * node.length
            order[size] = child
            size += 1
            child = node.next
        done += 1
    return size


@step
def pivot(forest: Forest, tail: int, head: int, length: float) -> None:
    """Add an arc within a tree, push mass round the cycle that it closes, and drop the arc that empties.

    Among equals the last from the apex leaves, which is Cunningham's rule against cycling.
    """
    nodes = forest.nodes
    tail_side, head_side = tail, head
    tail_room = head_room = np.inf
    tail_block = head_block = tail
    while tail_side != head_side:
        if nodes[tail_side].depth > nodes[head_side].depth:
            node = nodes[tail_side]
            if node.direction == UP and node.flow < tail_room:
                tail_room, tail_block = node.flow, tail_side
            tail_side = node.parent
        else:
            node = nodes[head_side]
            if node.direction == DOWN and node.flow <= head_room:
                head_room, head_block = node.flow, head_side
            head_side = node.parent
    pushed = min(tail_room, head_room)
    for index, change in ((tail, pushed), (head, -pushed)):
        while index != tail_side:
            nodes[index].flow += change * nodes[index].direction
            index = nodes[index].parent
    moved, top, parent, direction = (
        (head, head_block, tail, DOWN) if head_room <= tail_room else (tail, tail_block, head, UP)
    )
    rehang(nodes, moved, top, parent, direction, length, pushed)
    descend(forest, moved)
