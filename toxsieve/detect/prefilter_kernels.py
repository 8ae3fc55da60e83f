"""The prefilter's kernels: a lazily built DFA over UTF-8 bytes, with one table lookup per byte.

A *row* is an offset into `byte_transitions`, and a step is `row = byte_transitions[row + byte]`. Each row
represents a state of the pattern automaton and, inside a multibyte character, the bytes read so far.

The table starts as zeros, and a transition is computed when the text first needs it. A transition that
completes a pattern is never stored. Row 0 leads only to itself, so the fast loop checks for it once per
window, and the slow path then repeats that window byte by byte.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from toxsieve.core.jit import count_trailing_zeros, jit_helper, jit_kernel

# Each lookup depends on the previous one, so the scan interleaves ten independent ranges (lanes) to hide the
# latency. A constant stride needs one register per lane, and an odd multiple avoids cache set conflicts.
LANE_COUNT = 10
_WINDOW_BYTES = 64
LANE_BYTES = 67 * _WINDOW_BYTES
_TILE_BYTES = LANE_COUNT * LANE_BYTES

ROW_SIZE, _CONTINUATION_ROW_SIZE = 272, 64
_ROOT_ROW = ROW_SIZE
"""The row of the root state, which is allocated first, after row 0."""
_LINE_FEED, _SPACE = 10, 32
UNSUPPORTED = -1
"""The symbol offset of a code point that has no mapping. Every line with one is a candidate."""
USED_CELLS, NEW_CODE_POINTS = 0, 1

# In a kernel these are casts between machine integers, which mypy's NumPy stubs cannot describe.
int64: Any = np.int64
uint64: Any = np.uint64  # an unsigned index avoids numba's check for negative indices


class ScanTables(NamedTuple):
    byte_transitions: ndarray
    row_states: ndarray
    """At `(row + 128) >> 4`: the row's state, its partial code point, and the number of missing bytes."""
    state_rows: ndarray
    """The row of each state at a character boundary, or 0 if it is not allocated."""
    counters: ndarray
    """The used lengths of `byte_transitions` (at USED_CELLS) and `new_code_points` (at NEW_CODE_POINTS)."""
    symbol_transitions: ndarray
    is_accepting: ndarray
    space_state: int
    """The state after a space from the root, in which every line starts."""
    symbol_offsets: ndarray
    """For each code point, the offset in `symbols` of its symbol count and its symbols; 0 if unregistered."""
    symbols: ndarray
    new_code_points: ndarray
    """The unregistered code points that a scan encountered."""


@jit_helper
def _allocate_row(tables: ScanTables, state: int, partial_code_point: int, missing_bytes: int) -> int:
    """Return the row for these values, allocating it if necessary, or 0 if the table is full."""
    if missing_bytes == 0 and tables.state_rows[state]:
        return tables.state_rows[state]
    row = tables.counters[USED_CELLS]
    if row + ROW_SIZE > len(tables.byte_transitions):
        return 0
    if missing_bytes:
        # Only the continuation bytes 128 to 191 can follow, so the rest of the row overlaps its neighbors.
        tables.counters[USED_CELLS] += _CONTINUATION_ROW_SIZE
        row -= 128
    else:
        tables.counters[USED_CELLS] += ROW_SIZE
        tables.state_rows[state] = row
    fields = tables.row_states[(row + 128) >> 4]
    fields[0], fields[1], fields[2] = state, partial_code_point, missing_bytes
    return row


@jit_helper
def _compute_transition(tables: ScanTables, row: int, byte: int) -> int:
    """Return the next row, negated if a pattern ends, or 0 if it is undetermined. Store a positive one."""
    fields = tables.row_states[(row + 128) >> 4]
    state, bits, missing_bytes = int64(fields[0]), int64(fields[1]), int64(fields[2])
    if 128 <= byte < 192:
        if missing_bytes == 0:  # a lane has started inside a character
            tables.byte_transitions[row + byte] = row
            return row
        bits, missing_bytes = bits << 6 | byte & 63, missing_bytes - 1
    elif missing_bytes:
        return 0
    else:
        missing_bytes = int64(byte >= 0xC0) + int64(byte >= 0xE0) + int64(byte >= 0xF0)
        bits = byte & (63 >> missing_bytes) if missing_bytes else byte
    is_match = False
    if missing_bytes == 0:
        code_point = min(bits, len(tables.symbol_offsets) - 1)
        offset = tables.symbol_offsets[code_point]
        if offset == 0:
            tables.new_code_points[tables.counters[NEW_CODE_POINTS]] = code_point
            tables.counters[NEW_CODE_POINTS] += 1
            tables.symbol_offsets[code_point] = UNSUPPORTED  # until it is registered
        if offset <= 0:
            return 0
        for index in range(offset + 1, offset + 1 + tables.symbols[offset]):
            state = int64(tables.symbol_transitions[state, tables.symbols[index]])
            is_match |= tables.is_accepting[state]
        if byte == _LINE_FEED:
            state = tables.space_state
    next_row = _allocate_row(tables, state, bits, missing_bytes)
    if is_match:
        return -next_row
    tables.byte_transitions[row + byte] = next_row
    return next_row


@jit_helper
def _scan_range(tables: ScanTables, row: int, data: ndarray, start: int, end: int, bitmap: ndarray) -> int:
    """The slow path: set the bit of each byte that makes its line a candidate. Return the last row."""
    for offset in range(start, end):
        byte = int64(data[uint64(offset)])
        row = int64(tables.byte_transitions[uint64(row + byte)]) or _compute_transition(tables, row, byte)
        if row <= 0:
            bitmap[offset >> 6] |= 1 << (offset & 63)
            row = -row or (tables.state_rows[tables.space_state] if byte == _LINE_FEED else _ROOT_ROW)
    return row


@jit_helper
def _get_next_row(table: ndarray, row: int, data: ndarray, offset: int, lane: int) -> int:
    return int64(table[uint64(row + int64(data[uint64(offset + lane * LANE_BYTES)]))])


@jit_helper
def _advance_lanes(table: ndarray, rows: ndarray, data: ndarray, start: int, end: int) -> int:
    """The fast path: advance all lanes to `end`, or through the first window in which one reaches row 0.

    The first half of `rows` has each lane's row, and the second half receives its row at the start of the
    last window. The loop is unrolled so that the rows stay in registers. Return the first lane's offset.
    """
    a, b, c, d, e = rows[0], rows[1], rows[2], rows[3], rows[4]
    f, g, h, i, j = rows[5], rows[6], rows[7], rows[8], rows[9]
    while start < end and min(a, b, c, d, e, f, g, h, i, j) > 0:
        rows[10], rows[11], rows[12], rows[13], rows[14] = a, b, c, d, e
        rows[15], rows[16], rows[17], rows[18], rows[19] = f, g, h, i, j
        for offset in range(start, start + _WINDOW_BYTES):
            a, b = _get_next_row(table, a, data, offset, 0), _get_next_row(table, b, data, offset, 1)
            c, d = _get_next_row(table, c, data, offset, 2), _get_next_row(table, d, data, offset, 3)
            e, f = _get_next_row(table, e, data, offset, 4), _get_next_row(table, f, data, offset, 5)
            g, h = _get_next_row(table, g, data, offset, 6), _get_next_row(table, h, data, offset, 7)
            i, j = _get_next_row(table, i, data, offset, 8), _get_next_row(table, j, data, offset, 9)
        start += _WINDOW_BYTES
    rows[0], rows[1], rows[2], rows[3], rows[4] = a, b, c, d, e
    rows[5], rows[6], rows[7], rows[8], rows[9] = f, g, h, i, j
    return start


@jit_helper
def _scan_tile(tables: ScanTables, rows: ndarray, data: ndarray, start: int, bitmap: ndarray) -> None:
    """Scan `_TILE_BYTES` from `start`. Each lane finds the patterns that start in its range."""
    offset = start
    while offset < start + LANE_BYTES:
        offset = _advance_lanes(tables.byte_transitions, rows, data, offset, start + LANE_BYTES)
        for lane in range(LANE_COUNT):
            if rows[lane] == 0:
                window_row, end = rows[LANE_COUNT + lane], offset + lane * LANE_BYTES
                rows[lane] = _scan_range(tables, window_row, data, end - _WINDOW_BYTES, end, bitmap)
    # Each lane continues past its end until its row converges with that of a scan that starts there.
    for lane in range(LANE_COUNT):
        row, restarted_row, offset = rows[lane], int64(_ROOT_ROW), start + (lane + 1) * LANE_BYTES
        while row != restarted_row and offset < len(data):
            end = min(offset + 8, len(data))
            row = _scan_range(tables, row, data, offset, end, bitmap)
            restarted_row, offset = _scan_range(tables, restarted_row, data, offset, end, bitmap), end


@jit_kernel
def scan_block(data: ndarray, bitmap: ndarray, rows: ndarray, tables: ScanTables) -> None:
    """Set a bit of `bitmap` in each candidate line, which includes each line with an unregistered code point.

    Args:
        bitmap: Zeros, with one bit for each byte of `data`.
        rows: Scratch space of `2 * LANE_COUNT` integers.
    """
    zero = int64(0)  # a literal argument would make numba compile each helper again
    _allocate_row(tables, zero, zero, zero)
    line_start_row = _allocate_row(tables, tables.space_state, zero, zero)
    if len(data) < _TILE_BYTES:
        _scan_range(tables, line_start_row, data, zero, len(data), bitmap)
        return
    for start in range(0, len(data), _TILE_BYTES):
        for lane in range(LANE_COUNT):
            rows[lane] = line_start_row if start == lane == 0 else _ROOT_ROW
        _scan_tile(tables, rows, data, min(start, len(data) - _TILE_BYTES), bitmap)


@jit_helper
def _trim_line(tables: ScanTables, data: ndarray, start: int, last_match: int, end: int) -> tuple[int, int]:
    """Return the span of the line `data[start:end]`, from a space to a space, that contains every pattern."""
    row = line_start_row = tables.state_rows[tables.space_state]
    left, right = start, -1
    for offset in range(start, last_match + 1):
        byte = int64(data[uint64(offset)])
        row = int64(tables.byte_transitions[uint64(row + byte)]) or _compute_transition(tables, row, byte)
        if row == 0:
            return start, end
        if row < 0:
            row, right = -row, offset
        left = offset if (row == line_start_row) & (byte == _SPACE) & (right < 0) else left
    right = max(left, right)
    while right < end and data[uint64(right)] != _SPACE:
        right += 1
    return left, right


@jit_kernel
def extract_lines(
    data: ndarray, ends: ndarray, bitmap: ndarray, tables: ScanTables, trim: bool
) -> tuple[ndarray, ndarray]:
    """Return the indices of the lines that have a bit in `bitmap`, and their bytes, each with a line feed.

    Args:
        ends: The offset after each line feed in `data`.
        trim: Return only the part of each line that contains its patterns.
    """
    indices, last_matches, output = np.empty_like(ends), np.empty_like(ends), np.empty_like(data)
    count = line_index = line_end = size = int64(0)
    for word_index in range(len(bitmap)):
        bits = bitmap[word_index]
        while bits:
            offset, bits = word_index * 64 + count_trailing_zeros(bits), bits & (bits - 1)
            if offset >= line_end:
                while ends[line_index] <= offset:
                    line_index += 1
                indices[count], count, line_end = line_index, count + 1, ends[line_index]
            last_matches[count - 1] = offset
    for i in range(count):
        start, end = ends[indices[i] - 1] if indices[i] else 0, ends[indices[i]] - 1
        if trim:
            start, end = _trim_line(tables, data, start, last_matches[i], end)
        for offset in range(end - start):
            output[uint64(size + offset)] = data[uint64(start + offset)]
        output[size + end - start] = _LINE_FEED
        size += end - start + 1
    return indices[:count], output[:size]
