import socket
import subprocess
import sys

import pytest

from apex_refinery.engine.runners.prices import Price, PriceList, TokenCounts, token_counts

ANTHROPIC, PROXY, LOCAL = "https://api.anthropic.com", "https://llm.example.com/v1", "http://127.0.0.1:1/v1"
MODEL = "claude-sonnet-4-5"


def cost(prices, model=MODEL, **counts):
    return prices.usage(model, TokenCounts(**counts)).cost


@pytest.mark.parametrize("url", [ANTHROPIC, PROXY, LOCAL])
def test_the_list_prices_cached_input_without_the_network(url, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", None)
    monkeypatch.setattr(socket.socket, "connect", None)
    prices, written = PriceList(url), {"input_tokens": 1000, "cache_write_tokens": 1000}
    full = cost(prices, input_tokens=1000)
    assert full == pytest.approx(0.003) == cost(prices, f"anthropic/{MODEL}", input_tokens=1000)
    assert cost(prices, input_tokens=1000, cache_read_tokens=1000) == pytest.approx(full * 0.1)
    assert cost(prices, **written) == pytest.approx(full * 1.25)
    assert cost(prices, **written, cache_write_1h_tokens=1000) == pytest.approx(full * 2)


@pytest.mark.parametrize(
    ("model", "price", "expected"),
    [(MODEL, Price(10, 0), 0.0019), (MODEL, Price(10, 0, 5), 0.0055), ("mine", Price(10, 0), 0.01)],
)
def test_the_users_price_comes_first_and_keeps_the_lists_discount(model, price, expected):
    prices = PriceList(ANTHROPIC, {model: price})
    assert cost(prices, model, input_tokens=1000, cache_read_tokens=900) == pytest.approx(expected)


def test_a_local_model_has_no_price_and_does_not_load_the_list():
    program = (
        "import sys, apex_refinery.engine.run; from apex_refinery.engine.runners.chat import PriceList;"
        f"print(PriceList({LOCAL!r}).knows('deepseek-r1'), 'genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False"] * 2
    assert PriceList(PROXY).knows("deepseek-r1")


@pytest.mark.parametrize(
    "usage",
    [None, [], {}, {"input_tokens": 0, "output_tokens": 0}, {"prompt_tokens": "1", "completion_tokens": 1}],
)
def test_what_is_no_count_is_not_reported(usage):
    assert token_counts(usage) is None


def test_max_cost_needs_no_prices(lab):
    run = lab.run(runner=lab.model(model=MODEL), budget={"max_cost": 1})
    assert run.spend.total.cost == pytest.approx(2 * (10 * 3 + 5 * 15) / 1e6)
