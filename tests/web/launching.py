"""The review server on loopback, a plain HTTP client for it, and Chromium."""

import asyncio
import http.client
import re
import shutil
import threading
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from apex_refinery.web.server import serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def main(self):
        return self.text.partition("<main")[2].partition("</main>")[0]

    @property
    def seal(self):
        return re.search(r'name="seal" value="([^"]+)"', self.text)[1]


class Site:
    def __init__(self, url, gate=None):
        self.url, self.gate = url, gate
        parts = urlsplit(url)
        self.port, self.root, self.origin = parts.port, parts.path, f"http://{parts.netloc}"

    def send(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, {key.replace("_", "-"): it for key, it in headers.items()})
            response = connection.getresponse()
            return Answer(response.status, dict(response.headers), response.read().decode())
        finally:
            connection.close()

    def get(self, path="", status=200, /, **query):
        return self._followed(self.send("GET", f"{self.root}{path}?{urlencode(query)}"), status)

    def post(self, path, status=200, **form):
        headers = {"Origin": self.origin, "Content_Type": "application/x-www-form-urlencoded"}
        return self._followed(self.send("POST", self.root + path, urlencode(form), **headers), status)

    def _followed(self, answer, status):
        while answer.status == 303:
            answer = self.send("GET", answer.headers["Location"])
        assert answer.status == status, answer.main or answer.text
        return answer


@contextmanager
def launched(folder):
    loop, server = asyncio.new_event_loop(), serving(folder, 0, print)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        gate = asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
        try:
            yield Site(gate.url, gate)
        finally:
            asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [
            "--disable-gpu",
            "--disable-quic",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


# Gives a script the left edge of a word's first letter, to tell in which order a line is drawn.
LEFT_OF = """(element, word) => {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
  while (texts.nextNode() && !texts.currentNode.data.includes(word));
  const at = texts.currentNode.data.indexOf(word);
  range.setStart(texts.currentNode, at), range.setEnd(texts.currentNode, at + 1);
  return range.getBoundingClientRect().left;
}"""
