"""Jobs for the tests: simulated ones through the real reader, and rows written by hand."""

import statistics
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

from sqlalchemy import insert

from afterrun.core.results import StageResult
from afterrun.diagnosis.stage import diagnose, look_back
from afterrun.diagnosis.thresholds import Thresholds
from afterrun.jobs.commands import analyze
from afterrun.jobs.resources import Resources
from afterrun.simulate.ascend import write_job
from afterrun.simulate.timeline import play
from afterrun.store import database, runs
from afterrun.store.tables.base import metadata

_numbers = count()


def analysed(tmp_path, job, selection=None, name="", **options):
    folder = tmp_path / f"job{next(_numbers)}"
    write_job(folder, job, **options)
    run = analyze(folder, Resources(tmp_path / "store.db", workers=1), name, selection)
    assert not coded(run, "not-checked")
    return run


def stored(store, rows, job="job", thresholds=None):
    """A diagnosed run of these rows: table -> dicts."""
    mark = f"mark{next(_numbers)}"
    with database.writing(store) as connection:
        run_id = runs.begin_run(connection, job, job.partition("#")[0], f"/jobs/{job}", mark)

        def add(stage, result):
            runs.add_result(connection, stage, f"{mark}-{stage}", result)
            runs.link_result(connection, run_id, f"{mark}-{stage}")

        add("profiles", StageResult())
        result_id = runs.result_of(connection, run_id, "profiles")
        for name, own in rows.items():
            table = metadata.tables[name]
            empty = dict.fromkeys(table.columns.keys()) | {"result_id": result_id}
            if own:
                values = [empty | {"position": i} | row for i, row in enumerate(own)]
                connection.execute(insert(table), values)
        add("diagnosis", diagnose(connection, run_id, thresholds or Thresholds()))
        add("history", look_back(connection, run_id))
        return runs.end_run(connection, run_id)


def timed_rows(computing_ms, day=0, host="node", idle_ms=None, stages=None, **profiling):
    """Step times alone. `computing_ms` has a list for each step; all wait for the slowest."""
    ranks = range(len(computing_ms[0]))
    idle_ms = idle_ms or [5.0] * len(ranks)
    about = {
        "format": "pytorch",
        "form": "text",
        "mode": "all",
        "is_filtered": False,
        "least_world_size": len(ranks),
        "captured_at": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day)).isoformat(),
        "digest": f"night{day}",
    }
    times = []
    for step, own_ms in enumerate(computing_ms):
        duration_ms = max(map(sum, zip(own_ms, idle_ms, strict=True))) + 15
        times += [
            {
                "rank": rank,
                "step": step,
                "duration_us": duration_ms * 1e3,
                "computing_us": own_ms[rank] * 1e3,
                "free_us": idle_ms[rank] * 1e3,
                "exposed_communication_us": (duration_ms - own_ms[rank] - idle_ms[rank]) * 1e3,
            }
            for rank in ranks
        ]
    places = [
        {"rank": r, "is_read": True, "host": host, "device": r, "stage": stages and stages[r]}
        for r in ranks
    ]
    return {"profiling": [about | profiling], "rank": places, "step_time": times}


def steady(*computing_ms, steps=5):
    """These times in each step, give or take a little."""
    return [
        [ms + (7 * step + 3 * rank) % 5 / 20 for rank, ms in enumerate(computing_ms)]
        for step in range(steps)
    ]


def op_rows(ops):
    """From tuples of rank, step, group, kind, start and elapse, the times in milliseconds."""
    series, rows = {}, []
    for index, (rank, step, group, kind, start_ms, elapse_ms, *more) in enumerate(ops):
        own = series.setdefault(
            (rank, step, group, kind),
            {"rank": rank, "series": len(series), "step": step, "group_key": group, "op_count": 0}
            | {"op_kind": kind, "is_p2p": kind in ("send", "receive")},
        )
        own["op_count"] += 1
        own["elapse_ms"] = own.get("elapse_ms", 0) + elapse_ms
        start_us = None if start_ms is None else start_ms * 1e3
        rows.append(
            {"rank": rank, "series": own["series"], "op_index": index, "op_name": kind}
            | {"start_us": start_us, "elapse_ms": elapse_ms, **(more[0] if more else {})}
        )
    return {"op_series": list(series.values()), "op": rows}


def link_row(src, dst, size_mb, gb_s, **other):
    return {
        "rank": src,
        "step": 0,
        "group_key": "world",
        "is_p2p": False,
        "op_kind": "allreduce",
        "entry": "allreduce-total",
        "is_pick": False,
        "src_position": src,
        "dst_position": dst,
        "src_rank": src,
        "dst_rank": dst,
        "transport": "HCCS",
        "size_mb": size_mb,
        "transit_ms": size_mb / gb_s,
    } | other


def coded(run, code):
    return [finding for finding in run.findings if finding.code == code]


def slow_ranks(run):
    return sorted(finding.subject["rank"] for finding in coded(run, "slow-rank"))


def check_of(run, name):
    (check,) = (check for check in run.checks if check.name == name)
    return check


def true_cost_ms(job):
    sound = replace(job, slow_ranks={}, slow_links={}, late_ms={}, late_once_ms={})
    return statistics.fmean(play(job).step_ms) - statistics.fmean(play(sound).step_ms)
