"""Telling this process's work from that of the machine's other programs."""

from types import SimpleNamespace

import psutil
import pytest

from suites.runtime import machine


@pytest.mark.parametrize(
    ("used_by", "is_busy"), [("user", False), ("children_user", False), ("another", True)]
)
def test_a_timing_is_marked_only_for_the_work_of_another_program(monkeypatch, used_by, is_busy):
    system = SimpleNamespace(user=0.0, system=0.0, idle=0.0)
    process = SimpleNamespace(user=0.0, system=0.0, children_user=0.0, children_system=0.0)
    monkeypatch.setattr(psutil, "cpu_times", lambda: system)
    monkeypatch.setattr(psutil.Process, "cpu_times", lambda self: process)
    watch = machine.OtherLoad()
    system.user = system.idle = 10.0
    setattr(process, used_by, 10.0)
    assert watch.busy() == is_busy
