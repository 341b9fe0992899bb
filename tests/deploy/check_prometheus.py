"""The metrics, rules and Grafana queries under a real Prometheus. tests/deploy/run starts this."""

import json
import math
import re
import shutil
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import pytest

from harness import BUILD, DEPLOY, daemon, environment, fetch, gemmctl, run, running, wait_for

RULES = DEPLOY / "prometheus"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
VARIABLES = {"$instance": ".*", "$__rate_interval": "10m", "$__range": "6h"}
METRICS_URL = "http://127.0.0.1:9747/metrics"


def ask(endpoint: str, **parameters: str) -> Any:
    reply = fetch(f"http://127.0.0.1:9090/api/v1/{endpoint}?{urlencode(parameters)}")
    return reply and json.loads(reply)["data"]


def values(query: str) -> list[float]:
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    data = ask("query", query=query)
    return [float(series["value"][1]) for series in data["result"]] if data else []


@pytest.fixture(scope="module", autouse=True)
def _scraped_work(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    folder = tmp_path_factory.mktemp("prometheus")
    shutil.copy(RULES / "alerts.yml", folder)
    (folder / "scrape.yml").write_text((RULES / "scrape.yml").read_text().replace("15s", "1s"))
    flags = [f"--config.file={folder}/scrape.yml", f"--storage.tsdb.path={folder}/data"]
    with (
        daemon("--http", "9747") as address,
        running(folder / "log", "prometheus", "--web.listen-address=127.0.0.1:9090", *flags),
    ):
        wait_for("a scrape", lambda: values("gemmd_cache_rows") == [0])
        gemmctl(address, "tune", "8x64x64", "16x64x64")
        for shape in ("8x64x64", "9x64x64", "8x8x8"):
            gemmctl(address, "query", shape)
        run(BUILD / "gemmd_example_local", env=environment() | {"GEMMD_ADDRESS": address})
        wait_for("the launch", lambda: values("sum(gemmd_launches_total)") == [1])
        time.sleep(2)
        yield


def test_promtool_accepts_the_metrics_and_the_configuration() -> None:
    metrics = fetch(METRICS_URL)
    assert metrics
    run("promtool", "check", "metrics", input=metrics)
    run("promtool", "check", "config", "--lint-fatal", RULES / "scrape.yml")


def test_every_alert_passes_a_test_of_its_own() -> None:
    run("promtool", "test", "rules", RULES / "alerts_test.yml")
    alerts = re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text())
    tested = re.findall(r"- alertname: (\w+)", (RULES / "alerts_test.yml").read_text())
    assert set(alerts) == set(tested)


def test_prometheus_has_the_work_that_was_done() -> None:
    assert values('up{job="gemmd"}') == [1]
    assert values("gemmd_tuning_duration_seconds_count") == [3]
    assert values("gemmd_cache_rows") == [3]


def test_the_alerts_read_real_series_and_are_quiet() -> None:
    (group,) = ask("rules")["groups"]
    for rule in group["rules"]:
        for selector in re.findall(r"(?:up|gemmd_\w+)(?:\{.*?\})?", rule["query"]):
            assert values(selector), selector
        if rule["name"] != "GemmdLowHitRate":
            assert ask("query", query=rule["query"])["result"] == [], rule["name"]


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_every_grafana_query_returns_numbers(panel: Any) -> None:
    for target in panel["targets"]:
        found = values(target["expr"])
        assert found, target["expr"]
        assert all(map(math.isfinite, found)), target["expr"]


def test_grafana_can_list_the_daemons() -> None:
    query = DASHBOARD["templating"]["list"][1]["query"]
    ((selector, label),) = re.findall(r"label_values\((.*), (\w+)\)", query)
    assert ask(f"label/{label}/values", **{"match[]": selector}) == ["127.0.0.1:9747"]
