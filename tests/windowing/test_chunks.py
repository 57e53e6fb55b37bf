import pytest

from streamjobs.errors import InputError
from streamjobs.events import Events
from streamjobs.windowing.chunks import decode_chunk, encode_chunk
from tests.support.windowing import Event, chunk


def test_a_large_chunk_is_split_and_only_its_last_message_moves_time():
    whole = chunk(
        *(Event("abc", n, f"key {n}", str(n)) for n in range(500)), watermark=7, sources=3
    )
    messages = list(encode_chunk(whole, max_bytes=1000))
    parts = list(map(decode_chunk, messages))
    assert max(map(len, messages)) <= 1000
    assert Events.concat([part.events for part in parts]).pack() == whole.events.pack()
    assert [part.watermark_ms for part in parts] == [None] * (len(parts) - 1) + [7]
    assert {(part.source, part.sources) for part in parts} == {("a", 3)}


@pytest.mark.parametrize("message", [b"", b'{"items": []}', b"\x01\x93"])
def test_a_foreign_message_is_refused(message):
    with pytest.raises(InputError, match="a chunk"):
        decode_chunk(message)
