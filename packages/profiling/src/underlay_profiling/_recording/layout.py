"""The bytes of a record file, as docs/profiling/format.md gives them. See also `layout.pxd`."""

from struct import Struct

MAGIC = b"UNDERLAY"
VERSION = 1
SUFFIX = ".uprof"

FILE_HEADER = Struct("<8sQ6q")  # magic, version, length, end, covered, paused, dropped, lost
CHUNK_HEADER = Struct("<IIII48x")  # kind, size, used, the complement of used
SPAN = Struct("<qqqHHHH")  # start, duration, self time, path, lane, flags, check
DETAIL = Struct("<qqQHHHH")  # time or span, value, name, kind, lane, type, check
TALLY = Struct("<8q")

SPANS, DETAILS, TALLIES, TEXT = 1, 2, 3, 4
FAILED, RECURSIVE = 1, 2
ARGUMENT, COUNTER, MARKER = 1, 2, 3
NONE, BOOL, INT, FLOAT, STRING = range(5)

ID_COUNT = 65536
OTHER_SPANS = "(other spans)"
