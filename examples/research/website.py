"""A small site on loopback, with a search, for the research example to read."""

import json
import threading
from contextlib import contextmanager
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from toolhone.search.passages import TextIndex

PAGES = {
    "/causes": (
        "What causes tides",
        "Tides are caused mainly by the Moon. Its gravity pulls harder on the near side of the "
        "Earth than on the far side, which stretches the oceans into two bulges. As the Earth "
        "turns, most coasts pass through both, and so have two high tides a day.",
    ),
    "/spring-and-neap": (
        "Spring tides and neap tides",
        "Tides are largest when the Sun and the Moon are in line. These spring tides come at "
        "new and full moon. A week later the two pull at right angles and give neap tides, "
        "with the smallest difference between high and low water.",
    ),
    "/range": (
        "Why tides differ from coast to coast",
        "The shape of a coast decides how large its tides are. A bay that narrows, or whose "
        "water rocks in step with the ocean, can raise them to more than ten metres. In nearly "
        "closed seas the water may move by only a few centimetres.",
    ),
    "/lighthouses": (
        "How a lighthouse is recognised",
        "Each lighthouse has its own pattern of flashes. Charts list the pattern, the colour and "
        "the period, so that a navigator can tell one light from another at night.",
    ),
    "/fog": (
        "How sea fog forms",
        "Sea fog forms when warm, damp air moves over colder water. The air cools to its dew "
        "point, and the fog can last for days even in a steady wind.",
    ),
}


@contextmanager
def serve(broken=()):
    """Serves the site and gives its address. The paths in `broken` answer with an error."""
    paths = list(PAGES)
    index = TextIndex([". ".join(page) for page in PAGES.values()], embedder=None)

    def hits(query):
        found = [paths[passage.position] for passage in index.search(query, 3)]
        return [{"url": address + path, "title": PAGES[path][0]} for path in found]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path in broken:
                self.send_error(503)
            elif url.path == "/search":
                query = parse_qs(url.query).get("q", [""])[0]
                self.send("application/json", json.dumps(hits(query)))
            elif url.path in PAGES:
                title, text = map(escape, PAGES[url.path])
                body = f"<nav>Home | Search</nav><article><p>{text}</p></article>"
                self.send("text/html", f"<html><title>{title}</title><body>{body}</body></html>")
            else:
                self.send_error(404)

        def send(self, media_type, text):
            self.send_response(200)
            self.send_header("Content-Type", f"{media_type}; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()
