import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

from support import apex_in, posix_only
from web.launching import Site, launched


@contextmanager
def command(repo, *flags, **environment):
    arguments = [sys.executable, "-m", "apex_refinery", "review", *flags]
    with subprocess.Popen(
        arguments, cwd=repo.root, stdout=subprocess.PIPE, env=os.environ | environment
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_every_address_needs_this_launchs_token(study, site):
    with launched(study.repo.root) as other:
        assert other.root != site.root
    for path in ("/", f"/{study.path}", other.root, site.root[:-2] + "/", "/%ff%00/"):
        answer = site.send("GET", path)
        assert answer.status == 403 and site.root[1:-1] not in answer.text
    assert site.send("GET", site.root[:-1]).headers["Location"] == site.root
    assert "no such page" in site.get("nowhere", 404).main


def test_another_host_or_origin_is_refused_even_with_the_token(site):
    assert site.send("GET", site.root, Host=f"localhost:{site.port}").status == 200
    for host in ("example.com", f"example.com:{site.port}", f"127.0.0.1:{site.port + 1}", ""):
        assert site.send("GET", site.root, Host=host).status == 403
    assert site.send("GET", site.root, Origin="https://example.com").status == 403


def test_a_post_must_come_from_the_page(study, site):
    form = f"seal={site.get(f'{study.path}/blind/1').seal}&choice=tie"
    request = "POST", f"{site.root}{study.path}/blind/1", form
    kind = {"Content_Type": "application/x-www-form-urlencoded"}
    assert site.send(*request, **kind).status == 403
    for origin in ("null", "https://example.com", f"http://127.0.0.1:{site.port + 1}"):
        assert site.send(*request, **kind, Origin=origin).status == 403
    assert "0 of 16 rated" in site.get(f"{study.path}/blind/1").main
    assert site.send(*request, **kind, Origin=site.origin).status == 303


def test_every_answer_forbids_loading_framing_and_caching(site):
    for answer in (site.get(), site.get("nowhere", 404), site.send("GET", "/")):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "http" not in policy
        assert answer.headers["Cache-Control"] == "no-store" and "Set-Cookie" not in answer.headers


def test_bad_input_gets_its_remedy(study, site):
    assert "Did you mean" in site.get(study.path + "x", 400).main
    assert "Use one of: c0" in site.get(f"{study.path}/case", 400, name="../../apex.yaml").main
    assert "has no name" in site.get(f"{study.path}/case", 400).main
    assert "Use 1 to 16" in site.get(f"{study.path}/blind/17", 400).main
    garbled = {"Origin": site.origin, "Content_Type": "application/x-www-form-urlencoded"}
    assert site.send("POST", f"{site.root}{study.path}/blind/1", b"\xff=\xfe", **garbled).status == 400


def test_a_taken_port_or_an_ungoverned_folder_is_a_clear_error(study, site, tmp_path):
    assert "--port" in study.repo.refused("review", "--port", site.port)
    assert apex_in(tmp_path, "review", "--json").code == 2


@posix_only
def test_the_command_prints_its_address_and_stops_on_an_interrupt(study):
    with command(study.repo, "--json") as process:
        site = Site(json.loads(process.stdout.readline())["url"])
        assert site.url.startswith("http://127.0.0.1:") and study.id in site.get("experiments").main
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stdout.read()) == (0, b"")
    token = site.root.strip("/").encode()
    assert not any(token in path.read_bytes() for path in study.repo.root.rglob("*") if path.is_file())


@posix_only
def test_the_browser_is_started_with_an_address_that_works_once(repo, tmp_path):
    opener, opened = tmp_path / "browser", tmp_path / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" > {opened}.part && mv {opened}.part {opened}\n')
    opener.chmod(0o755)
    with command(repo, BROWSER=str(opener)) as process:
        site, deadline = Site(process.stdout.readline().decode().split()[-1]), time.monotonic() + 20
        while not opened.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        ticket = urlsplit(opened.read_text().strip()).path
        assert site.root[:-1] not in ticket
        assert site.send("GET", ticket).headers["Location"] == site.root
        assert site.send("GET", ticket).status == 403
