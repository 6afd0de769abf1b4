"""`Content-Length` counts characters, so a reply with multi-byte text is cut short."""

import json

from kit.server import Server, lookup
from kit.web import Web


class Site(Web):
    def send(self, exchange, message):
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(text))}
        exchange.reply(200, headers, text.encode())


Site(Server(lookup)).run()
