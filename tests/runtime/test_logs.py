import time
from concurrent.futures import ThreadPoolExecutor

from runtime.telemetry import logs


def test_threads_that_give_one_notice_together_log_it_once(monkeypatch):
    logged = []

    def write_slowly(_, message):
        time.sleep(0.05)
        logged.append(message)

    monkeypatch.setattr(logs.log, "warning", write_slowly)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(logs.notice_once, ["A notice from many threads"] * 8))
    assert logged == ["A notice from many threads"]
