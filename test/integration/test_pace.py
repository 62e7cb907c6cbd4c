"""linger.ms=auto under a high rate: how far it spaces rounds depends on how busy the machine is."""

import os
from collections import deque
from pathlib import Path

import pytest

from harness import wait_until
from harness.outbox import send_numbers
from harness.process import spawn

TRANSACTIONS = 50


def await_rounds(db, topic, is_expected):
    """Keep sending until the latest transactions have taken the expected number of rounds."""
    totals = deque(maxlen=TRANSACTIONS + 1)

    def send_and_look():
        send_numbers(db, topic, 1, 500)
        totals.append(db.value("SELECT value FROM kproducer.metrics WHERE name = 'round-total'"))
        return len(totals) == totals.maxlen and is_expected(totals[-1] - (totals[0] or 0))

    wait_until(send_and_look, what="the expected number of rounds")


def idle_share():
    def ticks():
        return [int(n) for n in Path("/proc/stat").read_text().split()[1:9]]

    before = ticks()
    wait_until(lambda: sum(ticks()) - sum(before) >= 50 * os.cpu_count())
    spent = [now - then for now, then in zip(ticks(), before, strict=True)]
    return spent[3] / sum(spent)


def test_a_busy_machine_gets_few_rounds(db, topic, tmp_path, cleanup):
    for _ in range(os.cpu_count()):
        spinner = spawn(["nice", "-n19", "sh", "-c", "while :; do :; done"], tmp_path / "log")
        cleanup.callback(spinner.wait)
        cleanup.callback(spinner.kill)
    if idle_share() > 0.2:
        pytest.skip("these tests may not use all of the machine")
    await_rounds(db, topic, lambda rounds: 0 < rounds <= TRANSACTIONS / 4)


@pytest.mark.soak  # which runs no other test beside it
def test_a_machine_with_time_to_spare_gets_a_round_for_most_transactions(db, topic):
    wait_until(lambda: idle_share() > 0.8, what="an idle machine")
    for _ in range(4):  # by the last, the relay has had seconds to judge the load
        await_rounds(db, topic, lambda rounds: rounds > TRANSACTIONS / 2)
