"""What lies between Apex and a model's server: proxies and certificates."""

import shutil
import ssl
import subprocess

import pytest

from loopback import Handler, Loopback
from stand_in import StandIn

KEY = "plainwordsonly"


class _Tunnel(Handler):
    def do_CONNECT(self):
        self.server.owner.asked.append(str(self.headers))
        self.reply(407, {}, "")


@pytest.fixture
def proxy(monkeypatch):
    """It opens no tunnel."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Loopback(_Tunnel) as server:
        server.asked = []
        yield server


def run_through(lab, proxy, kind="openai"):
    lab.environment["MY_KEY"] = KEY
    url = f"https://127.0.0.2:{proxy.port}/v1"
    return lab.run(runner=lab.model(kind=kind, base_url=url, api_key_env="MY_KEY", retries=0), concurrency=1)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_proxy_never_sees_the_key(lab, proxy, monkeypatch, kind):
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.port}")
    run_through(lab, proxy, kind)
    assert proxy.asked and KEY not in "".join(proxy.asked)


@pytest.mark.parametrize(
    ("name", "form"),
    [("https_proxy", "127.0.0.1:{}"), ("all_proxy", "http://me:opensesame@127.0.0.1:{}")],
)
def test_a_proxy_that_refuses_halts_the_run(lab, proxy, monkeypatch, name, form):
    monkeypatch.setenv(name, form.format(proxy.port))
    run = run_through(lab, proxy)
    assert (run.ending.state, run.trials, len(proxy.asked)) == ("halted", (), 1)
    assert "the proxy answered HTTP 407" in run.ending.reason and "opensesame" not in lab.stored()


def test_a_proxy_of_another_kind_is_named_as_the_cause(lab, proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"socks5://127.0.0.1:{proxy.port}")
    assert "not an http or https proxy" in run_through(lab, proxy).ending.reason


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_an_untrusted_certificate_halts_the_run_and_says_what_to_set(lab, tmp_path):
    pem, key = tmp_path / "server.pem", tmp_path / "server.key"
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=127.0.0.1"
    subprocess.run([*request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    server = StandIn()
    server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
    with server:
        run = lab.run(runner=lab.model(base_url=server.url.replace("http", "https"), retries=0))
    assert (run.ending.state, server.requests) == ("halted", [])
    assert "SSL_CERT_FILE" in run.ending.remedy
