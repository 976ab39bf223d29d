# The paths and lanes that this process has met, each with the small id that records carry.

cdef Py_ssize_t MAX_LANES = 10_000


@cython.final
@cython.internal
cdef class Node:
    """One place in the tree of spans."""

    cdef int id, depth
    cdef str name
    cdef Node parent
    cdef dict children
    cdef str last_name  # a loop opens the same child again and again
    cdef Node last_child


@cython.final
@cython.internal
cdef class Lane:
    cdef int id
    cdef str kind, name


@cython.final
@cython.internal
cdef class Tree:
    """Shared by all sessions that are open together, and dropped when the last one ends."""

    cdef Node root, overflow
    cdef int node_count, lane_count
    cdef dict lanes
    cdef dict threads  # the stack of each, by its id

    def __init__(self):
        self.lanes, self.threads = {}, {}
        self.root = self.new_node(None, "")
        self.overflow = self.new_node(self.root, OTHER_SPANS)

    cdef Node new_node(self, Node parent, str name):
        cdef Node node = Node.__new__(Node)
        node.name, node.parent, node.children = name, parent, {}
        node.depth = 0 if parent is None else parent.depth + 1
        if self.node_count >= ID_COUNT:
            return self.overflow
        node.id = self.node_count
        self.node_count += 1
        return node

    cdef inline Node child(self, Node parent, str name):
        return parent.last_child if parent.last_name is name else self.find(parent, name)

    cdef Node find(self, Node parent, str name):
        """Recursion leads back to the outermost call's node, so it cannot grow the tree."""
        cdef Node node = <Node>parent.children.get(name)
        if node is None:
            if self.node_count >= ID_COUNT:
                return self.overflow
            node = parent
            while node.id and node.name != name:
                node = node.parent
            if not node.id:
                node = self.new_node(parent, name)
            node = <Node>parent.children.setdefault(name, node)
        parent.last_child, parent.last_name = node, name
        return node

    cdef Lane lane(self, str kind, str name, owner=None):
        """`owner` keeps apart two threads that have one name."""
        key = (kind, name, owner)
        cdef Lane lane = <Lane>self.lanes.get(key)
        if lane is None and self.lane_count >= MAX_LANES:
            name = f"(other {kind}s)"
            key = (kind, name, None)
            lane = <Lane>self.lanes.get(key)
        if lane is None:
            lane = Lane.__new__(Lane)
            lane.id, lane.kind, lane.name = self.lane_count, kind, name
            self.lane_count += 1
            lane = <Lane>self.lanes.setdefault(key, lane)
        return lane
