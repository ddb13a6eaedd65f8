"""A folder served on loopback as a read-only S3 bucket, which counts the bytes that it sends."""

import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        url = urlsplit(self.path)
        if "list-type" in url.query and self.server.is_busy():
            return self._reply(503, 0)
        if "list-type" in url.query:
            return self._list(parse_qs(url.query).get("prefix", [""])[0])
        path = self._objects().get(unquote(url.path).removeprefix("/lake/"))
        if not path:
            return self._reply(404, 0)
        size = path.stat().st_size
        start, end, status, headers = 0, size, 200, {}
        if asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            start = int(asked[1]) if asked[1] else max(0, size - int(asked[2]))
            end = min(size, int(asked[2]) + 1) if asked[1] and asked[2] else size
            status, headers = 206, {"Content-Range": f"bytes {start}-{end - 1}/{size}"}
        self._reply(status, end - start, headers)
        if self.command == "GET":
            self.server.sent.append(end - start)
            with open(path, "rb") as file:
                self.connection.sendfile(file, start, end - start)

    def _objects(self):
        return {path.name: path for path in self.server.folder.iterdir() if path.is_file()}

    def _list(self, prefix):
        entries = "".join(
            f"<Contents><Key>{name}</Key><Size>{path.stat().st_size}</Size>"
            "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
            for name, path in self._objects().items()
            if name.startswith(prefix)
        )
        body = f"<ListBucketResult>{entries}</ListBucketResult>".encode()
        self._reply(200, len(body))
        self.wfile.write(body)

    def _reply(self, status, length, headers=None):
        self.send_response(status)
        usual = {"ETag": '"1"', "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        for name, value in {"Content-Length": length, **usual, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def counting_store(folder, is_busy=lambda: False):
    """The variables under which s3://lake is the folder, and the size of each reply so far.

    A listing gets a 503 whenever `is_busy` says so.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.sent = Path(folder), []
        server.is_busy = is_busy
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }
        try:
            yield variables, server.sent
        finally:
            server.shutdown()
