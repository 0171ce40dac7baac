import pytest

from suites.benchmark import cases, targets
from suites.benchmark.cases import Case
from suites.benchmark.results import Entry, Result


def result(group, model, label="", facts=None, **costs):
    entries = [
        Entry(name, peak_mib=mib, train_ms=[ms] * 3) if ms else Entry(name, "failed")
        for name, (ms, mib) in costs.items()
    ]
    return Result(Case(group, model, label), entries, facts or {})


def test_every_target_names_one_case_and_its_peers():
    all_cases = cases.every_case(["fc", "conv", "sage", *cases.OPTIONS, *cases.ATLAS], gpu=True)
    assert len({case.name for case in all_cases}) == len(all_cases)
    for target in targets.TARGETS:
        matching = [case for case in all_cases if case.name.startswith(target.case)]
        assert len(matching) == 1 + (target.case == "atlas/gatv2/")  # with features, and without
        assert all(set(target.peers) <= set(case.peers) for case in matching)


def test_the_atlas_is_held_to_its_worst_and_its_median_and_gps_may_tie():
    def timed(**theirs):
        return [result("atlas", name, ours=(10, 1), csr=(ms, 1)) for name, ms in theirs.items()]

    worst, median = targets.verdicts(timed(le=30, mf=21, gps=9.5), "cpu")
    assert (worst.measured, worst.met, median.measured, median.met) == (
        "0.95×",
        True,
        "2.10×",
        True,
    )
    worst, median = targets.verdicts(timed(le=9.9, mf=19, gps=30), "cpu")
    assert (worst.work[-2:], worst.met, median.met) == ("le", False, False)


@pytest.mark.parametrize(("device", "met"), [("cpu", False), ("cuda", True)])
def test_time_is_held_to_the_fastest_peer_and_memory_to_the_leanest(device, met):
    gat = result(
        "large", "gat", ours=(10, 100), edge_index=(90, 250), csr=(30, 900), compiled=(0, 0)
    )
    time, memory = targets.verdicts([gat], device)
    assert (time.against, time.measured, time.met) == ("PyG, torch CSR", "3.00×", met)
    assert (memory.against, memory.measured, memory.met) == ("PyG, edge_index", "2.50×", False)


def test_no_verdict_without_a_peer():
    assert targets.verdicts([result("large", "gcn", ours=(10, 1), csr=(0, 0))], "cpu") == []


def test_the_planner_is_judged_by_its_worst_shape():
    right = result("planner", "gcn", a=(10, 1), b=(50, 1))
    wrong = result("planner", "gcn", b=(13, 1), a=(10, 1))
    assert targets.verdicts([right], "cpu")[0][3:] == ("1.00×", True)
    assert targets.verdicts([right, wrong], "cpu")[0][3:] == ("1.30×", False)


@pytest.mark.parametrize(("power", "met"), [(0.9, True), (1, True), (1.1, False)])
def test_growth_is_the_fitted_power(power, met):
    sizes = (10_000, 100_000, 5_000_000)
    results = [result("arcs", "gcn", facts={"arcs": n}, ours=(n**power, n)) for n in sizes]
    (verdict,) = targets.verdicts(results, "cpu")
    assert (verdict.measured, verdict.met) == (f"time {power:.2f}, memory 1.00", met)
