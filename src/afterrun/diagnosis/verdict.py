"""Diagnosis of one run, from the evidence to the findings and rows."""

from typing import Any

import numpy as np
from sqlalchemy import Connection

from afterrun.core.results import StageResult
from afterrun.diagnosis import patterns, rows, slow_links, slow_ranks, traffic
from afterrun.diagnosis.doubts import doubt_about, rank_checks
from afterrun.diagnosis.evidence import gather
from afterrun.diagnosis.links import load_flows
from afterrun.diagnosis.pricing import price
from afterrun.diagnosis.thresholds import Thresholds


@np.errstate(all="ignore")  # NaN stands for what was not recorded, and is meant to spread
def judge(
    connection: Connection, run_id: int, result_id: int, thresholds: Thresholds
) -> StageResult:
    evidence = gather(connection, result_id, thresholds)
    flows = load_flows(connection, evidence.timings)
    links = slow_links.find_slow_links(evidence, flows)
    suspects = slow_ranks.suspects_of(evidence, slow_links.delay_at_ends_ms(evidence, links))
    doubt = doubt_about(evidence, suspects)
    suspects = [] if doubt else suspects

    faults = [*slow_ranks.rank_faults(evidence, suspects), *slow_links.link_faults(evidence, links)]
    costs = price(evidence, faults)
    named_ranks = slow_ranks.worth_naming(evidence, suspects, costs[: len(suspects)])
    named_links = [
        (link, cost)
        for link, cost in zip(links, costs[len(suspects) :], strict=True)
        if slow_links.is_worth_naming(evidence, link, cost)
    ]
    is_alone = len(named_ranks) + len(named_links) == 1
    of_ranks = [slow_ranks.rank_finding(evidence, *it, is_alone=is_alone) for it in named_ranks]
    of_links = [slow_links.link_finding(evidence, *it) for it in named_links]
    slow_columns = [suspect.column for suspect, _ in named_ranks]
    of_packets, packet_check = traffic.small_packets(connection, evidence)

    findings = [
        *slow_ranks.slow_hosts(evidence, set(slow_columns)),
        *of_ranks,
        *of_links,
        *traffic.retransmissions(connection, evidence),
        *patterns.stage_imbalance(evidence),
        *patterns.uneven_load(evidence, slow_columns),
        *patterns.stalls(evidence),
        *of_packets,
        *([doubt.finding] if doubt else []),
    ]
    checks = [
        *rank_checks(evidence, slow_columns, doubt),
        slow_links.link_check(flows),
        *patterns.pattern_checks(evidence),
        packet_check,
    ]
    slow_ends = {flow.ends for link, _ in named_links for flow in link.flows}
    tables: dict[str, list[Any]] = {
        "rank_summary": rows.rank_rows(evidence, set(slow_columns)),
        "link_summary": list(rows.link_rows(flows, slow_ends)),
        "op_kind_summary": rows.op_kind_rows(connection, evidence),
        "night": [rows.night_row(connection, run_id, evidence, flows)],
        "night_figure": list(rows.figure_rows(evidence, flows)),
        "culprit": [rows.culprit_row(evidence, finding) for finding in (*of_ranks, *of_links)],
    }
    return StageResult(findings, checks, tables)
