"""Small servers on 127.0.0.1 that note what they are asked, and kubeconfigs that point at them."""

import asyncio
import base64
import json
import select
import socket
import ssl
import sys
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
import yaml

from kueuebench.kube.client import connect

CA = trustme.CA()
EXEC_API = "client.authentication.k8s.io/v1"


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    certificate: str | None
    """The name in the client's certificate."""

    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _note(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        peer = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        request = Request(self.command, self.path, self.headers, body, peer["subjectAltName"][0][1] if peer else None)
        self.server.requests.append(request)
        return request

    def _reply(self, answer):
        if answer is None:
            self.close_connection = True
            return
        status, body, *headers = answer
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Type", "text/plain" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self._reply(self.server.answer(self._note()))

    do_POST = do_PATCH = do_DELETE = do_GET

    def do_CONNECT(self):
        """Tunnels to loopback only."""
        answer = self.server.answer(self._note())
        host, _, port = self.path.rpartition(":")
        if answer[0] != 200 or host != "127.0.0.1":
            self._reply(answer)
            return
        self.close_connection = True
        with socket.create_connection((host, int(port))) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other_end = {upstream: self.connection, self.connection: upstream}
            while True:
                for ready in select.select(list(other_end), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other_end[ready].sendall(data)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """`answer` takes a Request and gives (status, text or JSON, further headers), or None to drop the connection."""

    request_queue_size = 128

    def __init__(self, certificate=None, answer=lambda request: (200, {})):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.answer = [], answer
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.verify_mode = ssl.CERT_OPTIONAL
            CA.configure_trust(context)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients that refuse the certificate, or just leave, are part of the tests."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()


def tls_server(**options):
    return Server(CA.issue_cert("127.0.0.1"), **options)


def encoded(pem):
    return base64.b64encode(pem.bytes()).decode()


def kubeconfig(server, user=None, cluster=None, context=None):
    """A field that is None is left out."""
    fields = {"server": server, "certificate-authority-data": encoded(CA.cert_pem)} | (cluster or {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "here",
        "clusters": [{"name": "c", "cluster": {key: value for key, value in fields.items() if value is not None}}],
        "users": [{"name": "u", "user": {"token": "secret"} if user is None else user}],
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"} | (context or {})}],
    }


def write(file, document):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(document))
    return file


def exec_credential(**status):
    return json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})


def shell_plugin(script, **fields):
    """A user whose credentials that shell script prints."""
    plugin = {"apiVersion": EXEC_API, "command": "sh", "args": ["-c", script], "interactiveMode": "IfAvailable"}
    return {"exec": plugin | fields}


def get_version(file=None, context=None):
    """Makes one request, and gives the credentials that it was made with."""

    async def main():
        async with connect(file, context, retry_for=0) as client:
            await client.raw("GET", "/version")
            return client.credentials

    return asyncio.run(main())
