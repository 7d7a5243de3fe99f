"""Runs made of given rows, and pages read as a mail client would: with no scripts."""

import json
import re
import sqlite3
from contextlib import closing
from html import unescape
from typing import NamedTuple

from afterrun.core.results import StageResult
from afterrun.diagnosis.summary import LinkSummary, RankSummary
from afterrun.report.page import write_report
from afterrun.store import database, runs

MARKUP = "</script><img src=x onerror=alert(1)><b>&amp;%{x}"


class Rank(NamedTuple):
    rank: int
    is_read: bool
    host: str | None
    device: int | None


class Page:
    def __init__(self, path):
        self.html = path.read_text(encoding="utf-8")

    def part(self, anchor):
        return re.search(rf'<(section|aside) id="{anchor}">.*?</\1>', self.html, re.S)[0]

    def text(self, anchor=None):
        return _text(self.part(anchor) if anchor else self.html)

    def rows(self, anchor):
        rows = re.findall("<tr>(.*?)</tr>", self.part(anchor), re.S)
        return [[*map(_text, re.findall("<t[dh][^>]*>(.*?)</t[dh]>", row, re.S))] for row in rows]

    def charts(self, anchor):
        """By label: the note, and the figure."""
        listed = re.search('<script type="application/json">(.*?)</script>', self.part(anchor))
        return {label: (note, figure) for label, note, figure in json.loads(listed[1])}

    @property
    def anchors(self):
        return re.findall('<section id="(.*?)">', self.html)


def _text(html):
    html = re.sub(r"<(script|style)\b.*?</\1>", "", html, flags=re.S)
    return " ".join(unescape(re.sub("<[^>]*>", "", html)).split())


def report(store, run_id):
    write_report(store, run_id, store.with_name("report.html"))
    return Page(store.with_name("report.html"))


def report_of(folder, findings=(), checks=(), stage="profiles", **rows):
    store = folder / "made.db"
    store.unlink(missing_ok=True)
    with database.writing(store) as connection:
        run_id = runs.begin_run(connection, "job", "job", "/jobs/job", "digest")
        runs.add_result(connection, stage, "digest", StageResult(findings, checks, rows))
        runs.link_result(connection, run_id, "digest")
        runs.end_run(connection, run_id)
    return report(store, run_id)


def cluster(count, stages=1, slow_rank=None, slow_link=None, has_hosts=True):
    """Rows of a job with a ring in each host, and links between neighbouring hosts."""

    def summary(rank):
        more = 30.0 * (rank == slow_rank)
        parts = 60 + more, 35 - more, 5.0, 30 - more, 5.0
        late_ms = more + rank % 97
        return RankSummary(rank, rank * stages // count, 100.0, *parts, more, late_ms, bool(more))

    def link(src, dst, transport):
        gb_s = 5.0 if (src, dst) == slow_link else 20 - src % 7 / 10
        return LinkSummary(src, dst, transport, 100.0, 100 / gb_s, gb_s, 20.0, gb_s == 5)

    ranks = range(count)
    return {
        "rank": [Rank(r, True, f"node{r // 8:03}" if has_hosts else None, r % 8) for r in ranks],
        "rank_summary": [*map(summary, ranks)],
        "link_summary": [link(r, r - r % 8 + (r + 1) % min(count, 8), "HCCS") for r in ranks]
        + [link(r, (r + 8) % count, "RDMA") for r in ranks if count > 8],
    }


def append_markup(store):
    """To every text that comes from a job's files, or that may quote them."""
    texts = {
        "job": ["name"],
        "run": ["folder"],
        "finding": ["message", "advice"],
        "stage_check": ["note"],
        "rank": ["host", "framework_version"],
        "capture": ["path", "reason"],
        "op_kind_summary": ["op_kind", "parallel_name"],
        "link_summary": ["transport"],
        "launch_variable": ["value", "source"],
        "partition_check": ["note"],
        "culprit": ["host"],
    }
    with closing(sqlite3.connect(store)) as connection, connection:
        for table, columns in texts.items():
            for column in columns:
                connection.execute(f"UPDATE {table} SET {column} = {column} || ?", [MARKUP])
