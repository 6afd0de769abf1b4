"""A mock of the MediaWiki API, in which every page exists."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = dict(parse_qsl(urlsplit(self.path).query))
        title = asked.get("titles") or asked.get("srsearch") or "Tea"
        page = {"pageid": 1, "ns": 0, "title": title, "extract": "A drink.", "snippet": "A drink."}
        page |= {"fullurl": "https://en.wikipedia.org/wiki/Tea", "links": [], "categories": []}
        general = {"sitename": "Wikipedia"}
        body = json.dumps({"query": {"pages": {"1": page}, "search": [page], "general": general}})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
