"""Charts show the stored values, and stay readable however large the job."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterrun.diagnosis.summary import LinkSummary, OpKindSummary, RankSummary
from afterrun.report.plotting import MOST_MARKS
from tests.report.making import Rank, cluster, report_of


def only_chart(page, anchor):
    ((note, figure),) = page.charts(anchor).values()
    return note, {trace["name"]: trace for trace in figure["data"]}, figure["layout"]


def test_two_ranks_have_a_bar_each(tmp_path):
    _, traces, layout = only_chart(report_of(tmp_path, **cluster(2, slow_rank=1)), "step")

    assert layout["xaxis"]["ticktext"] == ["0", "1"]
    heights = {name: trace["y"] for name, trace in traces.items() if trace["type"] == "bar"}
    parts = {"computing": [60, 90], "transfer": [5, 5], "waiting": [30, 0], "idle": [5, 5]}
    assert heights == parts
    assert traces["slow rank"]["x"] == [1]


@pytest.mark.parametrize(("has_hosts", "stages"), [(True, 16), (False, 1), (True, 512)])
def test_the_faults_of_4096_ranks_are_in_view(tmp_path, has_hosts, stages):
    page = report_of(tmp_path, **cluster(4096, stages, 3001, (4001, 4009), has_hosts))

    note, traces, layout = only_chart(page, "step")
    ticks = dict(zip(layout["xaxis"]["tickvals"], layout["xaxis"]["ticktext"], strict=True))
    assert len(ticks) == MOST_MARKS
    assert [ticks[x] for x in traces["slow rank"]["x"]] == ["node375" if has_hosts else "3001"]
    assert "Of 4,096 ranks" in note

    _, traces, layout = only_chart(page, "lateness")
    names = layout["yaxis"]["ticktext"]
    assert names[0] == ("node375" if has_hosts else "rank 3001")
    assert names[-1] == ("501 other hosts" if has_hosts else "4,085 other ranks")
    assert len(traces["rank"]["x"]) == 4095

    charts = page.charts("links")
    assert list(charts) == ["All", "HCCS", "RDMA"]
    for name, (note, figure) in charts.items():
        cells = figure["data"][1]
        rings = [it for it in figure["layout"]["shapes"] if it["type"] == "circle"]
        assert len(cells["z"]) == MOST_MARKS
        assert "with the slowest links" in note
        assert len(rings) == (name != "HCCS")
        for ring in rings:
            row, column = (round((ring[f"{it}0"] + ring[f"{it}1"]) / 2) for it in "yx")
            assert cells["z"][row][column] == 25
            assert cells["hovertext"][row][column].startswith("from rank 4001 ")
    assert ["4001 → 4009", "RDMA", "100", "5", "25"] in page.rows("links")


def test_a_slow_link_between_two_large_hosts_is_in_view(tmp_path):
    rows = cluster(128, slow_link=(60, 68))
    rows["rank"] = [it._replace(host=f"node{it.rank // 64}") for it in rows["rank"]]
    note, figure = report_of(tmp_path, **rows).charts("links")["All"]

    assert [it["type"] for it in figure["layout"]["shapes"]].count("circle") == 1
    assert "64 of 128 ranks" in note


def test_long_host_names_are_labelled_by_what_tells_them_apart(tmp_path):
    rows = cluster(128, slow_rank=100)
    pod = "llm-pretrain-worker-{}.training.svc.cluster.local"
    rows["rank"] = [it._replace(host=pod.format(it.rank // 8)) for it in rows["rank"]]
    _, traces, layout = only_chart(report_of(tmp_path, **rows), "step")

    assert layout["xaxis"]["ticktext"][:2] == ["…-12…", "…-0…"]
    assert pod.format(12) in traces["slow rank"]["hovertext"][0]


def test_a_link_with_next_to_no_traffic_does_not_look_slow(tmp_path):
    links = [
        LinkSummary(0, 1, "HCCS", 0.0001, 0.01, 0.01, 0.1, False),
        LinkSummary(1, None, "HCCS", 95.0, 5.0, 19.0, 20.0, False),
    ]
    page = report_of(tmp_path, link_summary=links)

    assert "The slowest reaches 95%" in page.text("links")
    assert [row[0] for row in page.rows("links")[-2:]] == ["1 → ?", "0 → 1"]
    assert page.charts("links")["HCCS"][1]["data"][1]["z"][0] == [None] * 3


def test_time_that_could_not_be_split_is_not_called_transfer(tmp_path):
    rank = RankSummary(0, 0, 100.0, None, 30.0, None, None, None, None, None, False)
    kind = OpKindSummary("allreduce", None, 3.0, 30.0, 0.0)
    page = report_of(tmp_path, rank_summary=[rank], op_kind_summary=[kind])

    assert "100 ms: 70% computing or idle, 30% transfer or waiting." in page.text("step")
    assert list(only_chart(page, "operators")[1]) == ["transfer or waiting"]


AMOUNTS = st.sampled_from([1e-9, 0.5, 7.0, 1e12])
TIMES = st.none() | st.just(0.0) | AMOUNTS
RANKS = st.integers(0, 5)
ENDS = st.none() | RANKS


@settings(max_examples=15)
@given(
    ranks=st.lists(
        st.builds(RankSummary, RANKS, RANKS, *[TIMES] * 8, st.booleans()),
        unique_by=lambda r: r.rank,
    ),
    links=st.lists(
        st.builds(LinkSummary, ENDS, ENDS, st.text(), *[AMOUNTS] * 3, TIMES, st.booleans())
    ),
    hosts=st.lists(st.none() | st.text(), max_size=6),
)
def test_whatever_was_not_recorded_there_is_a_report(tmp_path, ranks, links, hosts):
    places = [Rank(number, True, host, None) for number, host in enumerate(hosts)]
    page = report_of(tmp_path, rank=places, rank_summary=ranks, link_summary=links)

    assert ("links" in page.anchors) == bool(links)
    assert all(page.charts(anchor) for anchor in page.anchors)
