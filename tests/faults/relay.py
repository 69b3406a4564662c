"""A way to the test's PostgreSQL server that can stall, as a frozen server does, and counts round trips."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select

from sqlalchemy import make_url


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Forward)
        url = make_url(target)
        self.upstream = url.host, url.port or 5432
        self.url = url.set(host="127.0.0.1", port=self.server_address[1])
        self.round_trips = 0
        self.flowing = threading.Event()
        self.flowing.set()


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            for each in (self.request, upstream):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other_end = {self.request: upstream, upstream: self.request}
            last = upstream
            while True:
                source = select(list(other_end), [], [])[0][0]
                self.server.flowing.wait()
                if not (data := source.recv(65536)):
                    return
                # Each time that the client speaks after the server has, it has waited for it.
                self.server.round_trips += source is self.request and last is upstream
                last = source
                other_end[source].sendall(data)


@contextmanager
def relayed(target):
    with Relay(target) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield relay
        finally:
            relay.flowing.set()
            relay.shutdown()
