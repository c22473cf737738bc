"""A RESP client that keeps each reply's type."""

import socket
from collections.abc import Sequence

from harness.servers import HOST

# A marker, and the line, the string or the elements that go with it.
Reply = tuple[str, "bytes | list[Reply]"]


class Connection:
    def __init__(self, port: int, version: int) -> None:
        self.socket = socket.create_connection((HOST, port), timeout=30)
        self.input = self.socket.makefile("rb")
        self.call(["HELLO", str(version)])

    def call(self, words: Sequence[str]) -> Reply:
        encoded = [word.encode("latin-1") for word in words]
        strings = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in encoded)
        self.socket.sendall(b"*%d\r\n%b" % (len(words), strings))
        return self._read()

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def _read(self) -> Reply:
        line = self.input.readline()
        marker, rest = line[:1].decode(), line[1:-2]
        assert marker, "the server closed the connection"
        if marker in "$=" and rest != b"-1":
            return marker, self.input.read(int(rest) + 2)[:-2]
        if marker in "*~%" and rest != b"-1":
            return marker, [self._read() for _ in range(int(rest) * (2 if marker == "%" else 1))]
        return marker, rest
