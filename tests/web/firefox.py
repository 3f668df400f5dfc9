"""Debian's Firefox, over WebDriver BiDi. Playwright drives only a build of its own."""

import asyncio
import json
import os
import re
import shutil
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER = "\ue007"
_SECONDS = 60
# No network, and none of the processes and start-up pages that a test does not need.
_PREFERENCES = {
    "network.dns.disabled": True,
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.tabs.remote.separatePrivilegedContentProcess": False,
    "browser.newtab.preload": False,
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "browser.translations.enable": False,
    "extensions.webextensions.remote": False,
    "layout.frame_rate": 10,
    "network.process.enabled": False,
    "ui.prefersReducedMotion": 1,
}


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self.context, self.errors = socket, count(), None, []

    async def send(self, method, **params):
        await self._socket.send_json({"id": (id := next(self._ids)), "method": method, "params": params})
        while (answer := await self._socket.receive_json(timeout=_SECONDS)).get("id") != id:
            if answer.get("params", {}).get("level") == "error":
                self.errors.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    async def goto(self, url):
        await self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    async def value(self, expression):
        code = {"expression": f"JSON.stringify({expression})", "awaitPromise": False}
        found = await self.send("script.evaluate", target={"context": self.context}, **code)
        return json.loads(found.get("result", {}).get("value", "null"))

    async def until(self, expression):
        """It waits for a whole page on which `expression` is true."""
        async with asyncio.timeout(_SECONDS):
            while True:
                try:
                    if await self.value(f"document.readyState === 'complete' && Boolean({expression})"):
                        return
                except AssertionError:  # The page is being replaced.
                    pass
                await asyncio.sleep(0.2)

    async def type(self, keys):
        await self._settle()
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        await self._perform({"type": "key", "id": "keyboard", "actions": actions})

    async def click(self, selector):
        await self._settle()
        place = f"""(it => (it.scrollIntoView({{block: "center"}}), it.getBoundingClientRect()))
            (document.querySelector({json.dumps(selector)}))"""
        box = await self.value(place)
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + 5)}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        await self._perform({"type": "pointer", "id": "mouse", "actions": [move, *presses]})

    async def _settle(self):
        """`autofocus` moves the focus, and scrolls, only when the next frame is drawn."""
        frames = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        target = {"context": self.context}
        await self.send("script.evaluate", target=target, expression=frames, awaitPromise=True)

    async def _perform(self, source):
        await self.send("input.performActions", context=self.context, actions=[source])


@asynccontextmanager
async def firefox(folder):
    folder.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(it)});\n' for name, it in _PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    flags = "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"
    streams = {"stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}
    environment = os.environ | {"HOME": str(folder)}
    process = await asyncio.create_subprocess_exec(FIREFOX, *flags, env=environment, **streams)
    try:
        async with asyncio.timeout(_SECONDS):
            while not (address := re.search(rb"ws://\S+", line := await process.stderr.readline())):
                assert line, "Firefox ended before it listened"
        async with aiohttp.ClientSession() as client:
            tab = Tab(await client.ws_connect(f"{address[0].decode()}/session", max_msg_size=0))
            await tab.send("session.new", capabilities={})
            await tab.send("session.subscribe", events=["log.entryAdded"])
            tab.context = (await tab.send("browsingContext.create", type="tab"))["context"]
            yield tab
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()
