"""The lines in a recording's bytes, including those on either side of damage.

A recorder may be killed at any byte, a crash may leave zeros at the end of a file, and people join files with `cat`.
`gzip.open` gives up at the first of these, so a file is first divided into pieces that can each be read alone.
"""

import codecs
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

MAX_LINE = 16 << 20
GZIP_WBITS = zlib.MAX_WBITS | 16
LOST = b"\0"
"""Stands in the text for something that could not be read. No JSON contains it."""

_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_START = re.compile(re.escape(_GZIP_MAGIC))
_GZIP_OR_PLAIN_START = re.compile(re.escape(_GZIP_MAGIC) + rb'|\{"time": ?"[^"]{20,40}", ?"type": ?"HEADER"')
_LONGEST_START = 100
_ZEROS = re.compile(rb"\0+")
_CHUNK = 1 << 16
# Deflate expands a thousandfold at most, so this bounds what one step can produce.
_GZIP_CHUNK = 1 << 13
# A recorder's flush contains up to this many zero bytes in a row. More at the end of a piece are padding.
_MOST_ZEROS_IN_DATA = 4


class Piece(NamedTuple):
    start: int
    end: int
    is_gzip: bool


def pieces_of(file: IO[bytes], limit: int | None = None) -> Iterator[Piece]:
    """Of the whole file, or of its first `limit` bytes."""
    size = file.seek(0, io.SEEK_END)
    if limit:
        size = min(size, limit)
    start = 0
    while start < size:
        file.seek(start)
        is_gzip = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        if is_gzip:
            end = _end_of_whole_gzip(file, start, size) or _next_start(file, _GZIP_OR_PLAIN_START, start + 1, size)
        else:
            end = _next_start(file, _GZIP_START, start + 1, size)
        yield Piece(start, end, is_gzip)
        start = end


def _chunks(file: IO[bytes], start: int, end: int, size: int) -> Iterator[bytes]:
    for offset in range(start, end, size):
        file.seek(offset)
        yield file.read(min(size, end - offset))


def _end_of_whole_gzip(file: IO[bytes], start: int, size: int) -> int | None:
    """Where the undamaged gzip members from `start` first end together with a line, or None if there are none."""
    inflater = zlib.decompressobj(GZIP_WBITS)
    position, end, last_byte = start, None, b""
    while position < size:
        file.seek(position)
        chunk = file.read(_GZIP_CHUNK)
        if not chunk:
            break
        try:
            last_byte = inflater.decompress(chunk)[-1:] or last_byte
        except zlib.error:
            break
        position += len(chunk) - len(inflater.unused_data)
        if inflater.eof:
            end = position
            if last_byte == b"\n":
                break
            inflater = zlib.decompressobj(GZIP_WBITS)
    return end


def _next_start(file: IO[bytes], pattern: re.Pattern[bytes], start: int, size: int) -> int:
    for offset in range(start, size, _CHUNK):
        file.seek(offset)
        for match in pattern.finditer(file.read(_CHUNK + _LONGEST_START)):
            position = offset + match.start()
            if match[0] != _GZIP_MAGIC or _inflates_to_json(file, position):
                return position
    return size


def _inflates_to_json(file: IO[bytes], position: int) -> bool:
    """The three bytes that begin a gzip member also occur by chance in compressed data."""
    file.seek(position)
    try:
        return b'"' in zlib.decompressobj(GZIP_WBITS).decompress(file.read(_GZIP_CHUNK), _LONGEST_START)
    except zlib.error:
        return False


def _end_before_zeros(file: IO[bytes], piece: Piece) -> int:
    for end in range(piece.end, piece.start, -_CHUNK):
        start = file.seek(max(piece.start, end - _CHUNK))
        if data := file.read(end - start).rstrip(b"\0"):
            return start + len(data)
    return piece.start


def _inflated(file: IO[bytes], piece: Piece) -> Iterator[bytes]:
    # Zeros are valid deflate data, and would be inflated into copies of earlier text.
    end = _end_before_zeros(file, piece)
    if piece.end - end <= _MOST_ZEROS_IN_DATA:
        end = piece.end
    inflater = zlib.decompressobj(GZIP_WBITS)
    for chunk in _chunks(file, piece.start, end, _GZIP_CHUNK):
        data = chunk
        while data:
            if inflater.eof:
                inflater = zlib.decompressobj(GZIP_WBITS)
            before = inflater.copy()
            try:
                yield inflater.decompress(data)
            except zlib.error:
                yield _inflated_until_error(before, data) + LOST
                return
            data = inflater.unused_data
    if end < piece.end and not inflater.eof:
        yield LOST


def _inflated_until_error(inflater: "zlib._Decompress", data: bytes) -> bytes:
    """A byte at a time, because zlib discards the output of a call that fails."""
    text = bytearray()
    for index in range(len(data)):
        try:
            text += inflater.decompress(data[index : index + 1])
        except zlib.error:
            break
    return bytes(text)


def _as_utf_8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(filter(None, chunks), b"")
    chunks = itertools.chain([first], chunks)
    encoding = json.detect_encoding(first)
    # Zeros at the start of a damaged file look like a wide encoding too, so the text must confirm it.
    if encoding.startswith("utf-8") or '{"' not in first.decode(encoding, "ignore"):
        return chunks
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    return (decoder.decode(chunk).encode() for chunk in chunks)


def _split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    for chunk in chunks:
        text = _ZEROS.sub(b"\n" + LOST + b"\n", chunk) if LOST in chunk else chunk
        *ended, rest = text.split(b"\n")
        if ended:
            ended[0] = bytes(unfinished) + ended[0]
            unfinished.clear()
        yield from ended
        unfinished += rest
        if len(unfinished) > MAX_LINE:
            yield LOST
            del unfinished[:-_CHUNK]  # Its end is kept, since another recording may begin there.
    yield bytes(unfinished)


def lines_of(file: IO[bytes], piece: Piece) -> Iterator[bytes]:
    """In UTF-8, without their line feeds. What was lost comes as a line that holds only `LOST`."""
    stored = _inflated(file, piece) if piece.is_gzip else _chunks(file, piece.start, piece.end, _CHUNK)
    return _split(_as_utf_8(stored))
