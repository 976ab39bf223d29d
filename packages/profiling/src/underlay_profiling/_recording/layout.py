"""The bytes of a record file, as docs/profiling/format.md gives them. See also `layout.pxd`."""

from struct import Struct

MAGIC = b"UNDERLAY"
VERSION = 2
SUFFIX = ".uprof"

FILE_HEADER = Struct("<8sQ6q")  # magic, version, length, end, covered, paused, dropped, lost
CHUNK_HEADER = Struct("<IIII48x")  # kind, size, used, the complement of used
SPAN = Struct("<qqqHHHH")  # start, duration, self time, path, lane, flags, check
DETAIL = Struct("<qqQHHHH")  # time or span, value, name, kind, lane, type, check
TALLY = Struct("<8q")
SAMPLE = Struct("<4q")  # path, stack, time, growth
STATE_HEADER = Struct("<6q")  # heartbeat, resident, gpu, stack, its time, exited
OPEN_SPAN = Struct("<qHH4x")  # start, path, lane

SPANS, DETAILS, TALLIES, TEXT, SAMPLES, STATE = range(1, 7)
FAILED, RECURSIVE = 1, 2
ARGUMENT, COUNTER, MARKER = 1, 2, 3
NONE, BOOL, INT, FLOAT, STRING = range(5)

ID_COUNT = 65536
OTHER_SPANS = "(other spans)"
# The counters of an automatic session.
RESIDENT, FREE_HEAP, GPU = "memory (MB)", "free heap (MB)", "GPU memory (MB)"
PAUSED = "paused (s)"
