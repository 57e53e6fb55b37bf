"""A reverse proxy on loopback that ends TLS and serves a worker under a path of its own."""

import ssl
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

PREFIX = "/jobs/shop"


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self._fetch()
        with suppress(OSError):  # the browser has stopped waiting
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def _fetch(self):
        if not self.path.startswith(PREFIX):
            return 404, [], b""
        if self.server.is_cut_off:
            return 502, [("Content-Type", "text/html")], b"<html>\n<h1>Bad Gateway</h1>\n</html>"
        with closing(HTTPConnection("127.0.0.1", self.server.worker_port)) as worker:
            worker.request("GET", self.path.removeprefix(PREFIX), headers=dict(self.headers))
            answer = worker.getresponse()
            return answer.status, answer.getheaders(), answer.read()


@contextmanager
def tls_proxy(folder, worker_port):
    """Yields a server with its `address` and `certificate`. Set `is_cut_off` to get 502s."""
    certificate, key = folder / "proxy.crt", folder / "proxy.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj /CN=proxy -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as server:
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        server.worker_port, server.is_cut_off, server.certificate = worker_port, False, certificate
        server.address = f"https://127.0.0.1:{server.server_port}{PREFIX}/"
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
