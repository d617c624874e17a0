"""A loopback stand-in for Cloud Storage's JSON API, gcsweb's pages and GitHub, serving one folder as a job."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

BUCKET = "kubernetes-ci-logs"
PREFIX = "pr-logs/pull/kubernetes-sigs_kueue/4242/pull-kueue-test-e2e-main/2100000000000000042"
JOB = f"{BUCKET}/{PREFIX}"
PAGE = 3


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def listing(self, query):
        names = [
            name
            for name in sorted(f"{PREFIX}/{name}" for name in self.server.files)
            if name.startswith(query["prefix"][0])
        ]
        start = int(query.get("pageToken", [0])[0])
        page = {"kind": "storage#objects"}
        if names:
            page["items"] = [
                {"kind": "storage#object", "bucket": BUCKET, "name": name} for name in names[start : start + PAGE]
            ]
        return json.dumps(page | ({"nextPageToken": str(start + PAGE)} if start + PAGE < len(names) else {})).encode()

    def folder(self, path, inside):
        children = {
            "".join(name.removeprefix(inside).partition("/")[:2])
            for name in self.server.files
            if name.startswith(inside)
        }
        targets = [path.rstrip("/").rpartition("/")[0] + "/", *(path + child for child in sorted(children))]
        rows = (
            f'<li class="pure-g grid-row"><div class="pure-u-2-5"><a href="{quote(target)}">'
            '<img src="/icons/file.png"> x</a></div></li>'
            for target in targets
        )
        return (
            f'<link rel="stylesheet" href="/styles/style.css"><ul class="resource-grid">{"".join(rows)}</ul>'.encode()
        )

    def do_GET(self):
        url = urlsplit(self.path)
        path = unquote(url.path)
        name = path.removeprefix("/gcs").removeprefix(f"/{JOB}/")
        if path == f"/storage/v1/b/{BUCKET}/o":
            body = self.listing(parse_qs(url.query))
        elif path.startswith("/gcs/") and path.endswith("/"):
            body = self.folder(path, name)
        elif body := self.server.files.get(name):
            self.server.downloaded.append(name)
        elif not (body := self.server.extra.get(path)):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + (name in self.server.cut)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}
        server.extra, server.downloaded, server.cut = {}, [], set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
