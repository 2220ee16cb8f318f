"""Components, orderings and subgames."""

from tbsg_lp.arrays import Bools, Floats, Ints
from tbsg_lp.kernels.jit import AHEAD, prefetch, prefetch_row, signed, tight_kernel, unsigned

_DONE = 2**31 - 1


@tight_kernel
def peel(starts: Ints, ends: Ints, edges: Ints, order: Ints, position: Ints, paths: bool) -> int:
    """Put last in `order` the nodes that no cycle leads to, and return how many others there are.

    Those others, the core, keep their order and get a `position` in it. Each peeled node leads
    only to earlier nodes. With `paths`, node i has the one successor `edges[i]`.
    """
    size, entering = len(order), position
    for node in range(size):
        entering[node] = 0
    for node in range(size):
        if paths:
            entering[unsigned(edges[node])] += 1
            continue
        k = signed(starts[node])
        while k < ends[node]:  # Such a loop is not unrolled, which suits the many short rows.
            entering[unsigned(edges[unsigned(k)])] += 1
            k += 1
    # The queue grows downwards, without branches: a slot is kept only if the tail moves on.
    head = tail = size
    for node in range(size):
        order[unsigned(tail - 1)] = node
        tail -= entering[node] == 0
    while head > tail > 0:
        head -= 1
        if paths:
            prefetch(edges, order[unsigned(max(head - 2 * AHEAD, 0))])
            successor = unsigned(edges[unsigned(order[unsigned(head)])])
            entering[successor] -= 1
            order[unsigned(tail - 1)] = successor
            tail -= entering[successor] == 0
            continue
        later = order[unsigned(max(head - 2 * AHEAD, tail))]
        prefetch(starts, later)
        prefetch(ends, later)
        soon = starts[unsigned(order[unsigned(max(head - AHEAD, tail))])]
        prefetch(edges, soon)
        prefetch(edges, soon + 15)
        peeled = unsigned(order[unsigned(head)])
        k = signed(starts[peeled])
        while k < ends[peeled]:
            successor = unsigned(edges[unsigned(k)])
            k += 1
            entering[successor] -= 1
            order[unsigned(tail - 1)] = successor
            tail -= entering[successor] == 0
    core = 0
    for node in range(size):
        if entering[node]:
            order[core], position[node] = node, core
            core += 1
    return core


@tight_kernel
def components(
    edge_ptr: Ints, edges: Ints, roots: Ints, order: Ints, borders: Ints, work: Ints
) -> int:
    """Find the strong components that the roots lead to, by Tarjan's search; return how many.

    Component c is `order[borders[c]:borders[c + 1]]`, and leads only to earlier ones. Within it,
    a node follows its successors, except where it closes a cycle. `work` is six rows of zeros.
    """
    lowlink, waiting, path, cursor, number, base = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    found = placed = stacked = visited = 0
    borders[0] = 0
    for root in roots:
        if lowlink[root]:
            continue
        depth, node = -1, root
        while depth >= 0 or node >= 0:
            if node >= 0:
                depth, visited = depth + 1, visited + 1
                path[depth], cursor[depth], base[depth] = node, edge_ptr[node], stacked
                lowlink[node] = number[depth] = visited
            current, node = unsigned(path[depth]), -1
            least = lowlink[current]
            for k in range(unsigned(cursor[depth]), unsigned(edge_ptr[current + 1])):
                seen = lowlink[unsigned(edges[k])]
                if seen == 0:
                    node, cursor[depth] = edges[k], k  # Read this edge again on the way back.
                    break
                least = min(least, seen)
            lowlink[current] = least
            if node >= 0:
                continue
            waiting[stacked] = current
            stacked += 1
            if least == number[depth]:
                for k in range(base[depth], stacked):
                    order[placed], lowlink[waiting[k]] = waiting[k], _DONE
                    placed += 1
                stacked, found = base[depth], found + 1
                borders[found] = placed
            depth -= 1
    return found


@tight_kernel
def breadth_first(edge_ptr: Ints, edges: Ints, roots: Ints, unvisited: Bools, order: Ints) -> None:
    """List the unvisited nodes as searches from the roots, one after another, meet them."""
    head = tail = 0
    for root in roots:
        if unvisited[root]:
            unvisited[root], order[tail] = False, root
            tail += 1
        while head < tail:
            node = order[head]
            head += 1
            for k in range(unsigned(edge_ptr[node]), unsigned(edge_ptr[node + 1])):
                if unvisited[unsigned(edges[k])]:
                    unvisited[edges[k]], order[tail] = False, edges[k]
                    tail += 1


@tight_kernel
def extract(
    actions: Ints, position: Ints, sink: int, indptr: Ints, indices: Ints, probability: Floats,
    discount: float, values: Floats,
    new_indptr: Ints, new_indices: Ints, new_probability: Floats, new_reward: Floats,
) -> int:  # fmt: skip
    """Copy actions, renumbering successors by `position`, and return the number of transitions.

    A successor at position -1 is outside: its value joins the reward, and it becomes `sink`.
    """
    size = 0
    for new, action in enumerate(actions):
        prefetch(indptr, actions[min(new + 4 * AHEAD, len(actions) - 1)])
        prefetch_row(indptr[actions[min(new + 2 * AHEAD, len(actions) - 1)]], indices, probability)
        new_indptr[new] = size
        leaves, outside, gained = False, 0.0, 0.0
        first, end = unsigned(indptr[action]), unsigned(indptr[action + 1])
        for k in range(first, end):
            successor = position[unsigned(indices[k])]
            if successor < 0:
                leaves = True
                outside += probability[k]
                gained += probability[k] * values[unsigned(indices[k])]
            else:
                new_indices[size], new_probability[size] = successor, probability[k]
                size += 1
        new_reward[new] += discount * gained
        start = new_indptr[new]
        if size - start == sink:  # The row may be full, and a full row must be in order.
            for k in range(first, end):
                successor = position[indices[k]]
                if successor >= 0:
                    new_indices[start + successor] = successor
                    new_probability[start + successor] = probability[k]
        if leaves:
            new_indices[size], new_probability[size] = sink, outside
            size += 1
    return size


@tight_kernel
def count(items: Ints, counts: Ints) -> None:
    """Add each item to its count, without the 64-bit copy that `numpy.bincount` makes."""
    for item in items:
        counts[unsigned(item)] += 1


@tight_kernel
def transpose(indptr: Ints, indices: Ints, pointers: Ints, rows: Ints) -> None:
    """List the rows that hold each column. `pointers` is zeros, two more than the columns."""
    count(indices, pointers[2:])
    for column in range(2, len(pointers)):
        pointers[column] += pointers[column - 1]
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            slot = unsigned(indices[k] + 1)
            rows[unsigned(pointers[slot])] = row
            pointers[slot] += 1
