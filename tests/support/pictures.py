"""Small images, and a loopback host for them."""

import base64
import contextlib
import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import PIL.Image


def picture(colour="red", kind="PNG", size=(4, 4), mode="RGB"):
    content = io.BytesIO()
    PIL.Image.new(mode, size, colour).save(content, kind)
    return content.getvalue()


def data_url(content, kind="png"):
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


class ImageHost(ThreadingHTTPServer):
    """A page is its bytes, a URL to redirect to, or None for a reply that never ends."""

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requested = pages, []
        self.authority = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.authority}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        page = self.server.pages.get(self.path, b"")
        self.send_response(302 if isinstance(page, str) else 404 if page == b"" else 200)
        if isinstance(page, str):
            self.send_header("Location", page)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            if page is None:
                self.rfile.read()
            elif isinstance(page, bytes):
                self.wfile.write(page)

    def log_message(self, *_):
        pass
