"""Sends a record that no Python client would: Kafka's Produce request, written by hand."""

import socket
import struct
import time

from aiokafka.record.util import calc_crc32c, encode_varint

from tests.support.jobs import eventually


def send_with_raw_headers(address, topic, value, headers):
    """To partition 0, which the broker at `address` must lead. Header names are bytes."""
    fields = b"".join(_sized(name) + _sized(text) for name, text in headers)
    record = b"\0\0\0" + _varint(-1) + _sized(value) + _varint(len(headers)) + fields
    now_ms = time.time_ns() // 10**6
    checked = struct.pack(">hiqqqhii", 0, 0, now_ms, now_ms, -1, -1, -1, 1) + _sized(record)
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, -1, 10_000, 1, len(topic))
    request += topic.encode() + struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = address.split(":")

    def is_accepted():  # a topic has no leader in its first moments
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            return struct.unpack_from(">h", connection.recv(1000), 22 + len(topic)) == (0,)

    eventually(is_accepted)


def _varint(number):
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def _sized(data):
    return _varint(len(data)) + data
