"""What one trace's events become."""

import pytest

from tests.profiles.torch_jobs import (
    ALL_REDUCE,
    SEND_RECV,
    group,
    kernel,
    load,
    load_one,
    note,
    pick,
    span,
    step,
    trace,
    write,
)

WORLD, PAIR = group("0", [0, 1, 2, 3], "default_pg"), group("2", [1, 3], "mesh_dp")
FLOATS = {"Input Dims": [[500, 500]], "Input type": ["float"]}
TIMES = ("duration_us", "computing_us", "communication_us", "overlapped_us", "free_us")


def told(collective, **more):
    keys = {"Collective name": collective, "dtype": "BFloat16", "In msg nelems": 250_000}
    return keys | {"Process Group Name": "2", "Process Group Ranks": "[1, 3]"} | more


def load_rank_1(folder, events, groups=(WORLD, PAIR)):
    return load_one(folder, events, rank=1, size=4, groups=groups)


def test_a_kernel_with_its_arguments(tmp_path):
    events = [
        step(5, 100, 900),
        note("nccl:_all_gather_base", 190, 20),
        *kernel(ALL_REDUCE, 1, 200, 300, 500, told("_allgather_base", Seq=41)),
        span("gpu_user_annotation", "nccl:_all_gather_base", 300, 500),
        span("gpu_user_annotation", "ProfilerStep#5", 300, 500),
        span("cpu_op", "record_param_comms", 220, 5, args=told("wait")),
    ]
    job = load_rank_1(tmp_path, events)
    what = ("step", "group_key", "op_kind", "sequence", "start_us", "elapse_ms", "payload_mb")
    assert pick(job.ops, *what, "stream") == [(5, "2@1", "allgather", 41, 300, 0.5, 0.5, 84)]
    assert pick(job.ops, "transit_ms", "wait_ms", "peer_rank") == [(None, None, None)]
    assert job.comm_group == [("2@1", "2", "dp", 2)]
    assert job.rank[1].device == 3


def test_kind_and_size_come_from_the_host_where_the_kernel_lacks_them(tmp_path):
    events = [
        span("cpu_op", "record_param_comms", 110, 20, args=told("recv", **{"Src Rank": 3})),
        *kernel(SEND_RECV, 1, 120, 300, 10),
        note("nccl:all_to_all", 140, 20, args=FLOATS),
        *kernel(SEND_RECV, 2, 150, 310, 10),
        note("nccl:broadcast", 165, 20, tid=9),  # another thread's
        *kernel(SEND_RECV, 3, 170, 320, 10),
        note("nccl:coalesced", 190, 20),
        *kernel("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL", 4, 200, 330, 10),
    ]
    job = load_rank_1(tmp_path, events)
    assert pick(job.ops, "op_kind", "is_p2p", "payload_mb", "peer_rank", "group_key") == [
        ("receive", True, 0.5, 3, "2@1"),
        ("alltoall", False, 1.0, None, None),
        ("batchsendrecv", True, None, None, None),
        ("reducescatter", False, None, None, None),
    ]


def test_a_kernel_belongs_to_the_step_that_launched_it(tmp_path):
    events = [
        step(1, 100, 100),
        step(2, 200, 100),
        *kernel(ALL_REDUCE, 1, None, 110, 40),  # launched before the recording
        *kernel("gemm", 2, 120, 150, 100),
        *kernel(ALL_REDUCE, 3, None, 230, 50),  # its launch was lost
        *kernel(ALL_REDUCE, 4, 190, 290, 20),
        *kernel("gemm", 5, 210, 320, 50),
        *kernel(ALL_REDUCE, 6, 220, 370, 30),
    ]
    job = load_one(tmp_path, events[::-1])
    assert pick(job.ops, "step", "start_us") == [(None, 110), (1, 230), (1, 290), (2, 370)]
    assert pick(job.steps, "step", *TIMES) == [(1, 160, 100, 70, 20, 10), (2, 90, 50, 30, 0, 10)]


def test_a_trace_without_step_marks_is_one_step(tmp_path):
    job = load_one(tmp_path, kernel("gemm", 1, 10, 20, 30) + kernel(ALL_REDUCE, 2, 12, 60, 40))
    assert pick(job.steps, "step", *TIMES) == [(None, 80, 30, 40, 0, 10)]


@pytest.mark.parametrize(
    ("groups", "arguments", "expected"),
    [
        ([group("0", []) | {"pg_size": 64}], {}, [("0@0", "0", None, 64)]),
        ([group("0", "[0, 1]", backends="cuda:nccl"), group("1", [0, 1], backends="cpu:gloo")], {},
         [("0@0", "0", None, 2)]),
        ([group("0", [0, 1]), group("1", [0, 1])], {}, []),
        ([], {}, []),
        ([], {"Process Group Ranks": "[0, 1, 2, 9]"}, [("ranks 0-2, 9", None, None, 4)]),
        ([], {"Process Group Name": "7", "Process Group Ranks": "[0, 2, ..., 62]"},
         [("7@0", "7", None, None)]),
    ],
)  # fmt: skip
def test_nccl_groups_are_told_or_left_unknown(tmp_path, groups, arguments, expected):
    job = load_one(tmp_path, kernel(ALL_REDUCE, 1, 10, 20, 5, arguments), size=64, groups=groups)
    assert job.comm_group == expected


def test_groups_that_share_a_name_stay_apart(tmp_path):
    for rank in range(4):
        groups = [group("1", [rank % 2, rank % 2 + 2])]
        write(tmp_path / f"{rank}.json", trace(kernel(ALL_REDUCE, 1, 10, 20, 5), rank, 4, groups))
    members = [member[:2] for member in load(tmp_path).group_member]
    assert members == [("1@0", 0), ("1@0", 2), ("1@1", 1), ("1@1", 3)]


@pytest.mark.parametrize(
    ("threads", "groups", "labels", "expected"),
    [
        ([22, 11, 12, 21], [WORLD, PAIR], "", ["2@1", "0@0", "0@0", "2@1"]),
        ([11], [WORLD], "", ["0@0"]),
        ([21, 22], [WORLD, PAIR], "", [None, None]),
        ([21, 22], [WORLD, PAIR], "22", ["2@1", "2@1"]),
        ([21, 21], [WORLD, PAIR], "20", [None, None]),
        ([11, 12, 21], [WORLD], "", [None, None, None]),
        ([11, 12], [], "", [None, None]),
    ],
)
def test_gloo_groups_follow_from_threads_or_labels(tmp_path, threads, groups, labels, expected):
    events = [note("gloo:all_reduce", 100 * n, 50, tid) for n, tid in enumerate(threads, 1)]
    events += [note(f"pg:{name}", 100 * n - 5, 60) for n, name in enumerate(labels, 1)]
    assert [op["group_key"] for op in load_rank_1(tmp_path, events, groups).ops] == expected


@pytest.mark.parametrize(
    ("position", "label", "expected"),
    [
        ("1", "pg:2", (3, "2@1")),
        ("1", "x", (3, None)),
        ("0", "x", (0, None)),
        ("", "x", (None,) * 2),
    ],
)
def test_a_gloo_peer_is_a_position_in_the_group(tmp_path, position, label, expected):
    call = span("cpu_op", "c10d::send", 100, 20, args={"Concrete Inputs": ["", "", position, "0"]})
    job = load_rank_1(tmp_path, [note(label, 90, 90), call, note("gloo:send", 110, 50)])
    assert pick(job.ops, "peer_rank", "group_key") == [expected]


def test_a_gloo_peer_that_differs_by_group_is_unknown(tmp_path):
    call = span("cpu_op", "c10d::recv_", 100, 20, args={"Concrete Inputs": ["", "", "0", "0"]})
    events = [call, note("gloo:recv", 110, 50)]
    job = load_one(tmp_path, events, rank=3, size=4, groups=[WORLD, PAIR])
    assert pick(job.ops, "op_kind", "peer_rank") == [("receive", None)]


def test_a_queued_gloo_collective_keeps_the_step_of_its_call(tmp_path):
    events = [step(1, 100, 100), step(2, 200, 100), span("cpu_op", "c10d::allreduce_", 190, 5)]
    job = load_one(tmp_path, [*events, note("gloo:all_reduce", 210, 30, 11, FLOATS)])
    assert pick(job.ops, "step", "payload_mb") == [(1, 1.0)]
    assert pick(job.steps, *TIMES) == [(100, None, 30, None, None), (100, None, 0, None, None)]


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (kernel("gemm", 1, 110, 120, 9) + kernel(ALL_REDUCE, 2, 130, 0, 0), "1 event with no time"),
        ([note("nccl:all_reduce", 110, 5)], "no GPU kernels"),
    ],
)
def test_what_is_missing_is_told_and_not_summed_as_zero(tmp_path, events, words):
    job = load_one(tmp_path, [step(1, 100, 100), *events])
    assert words in job.found["incomplete-capture"].message
    assert (job.ops, pick(job.steps, *TIMES)) == ([], [(100, None, None, None, None)])


def test_versions(tmp_path):
    content = trace([step(1, 100, 100)], torch_version="2.13.0")
    content["distributedInfo"]["nccl_version"] = "2.27.3"
    write(tmp_path / "trace.json", content)
    (rank,) = load(tmp_path).rank
    assert (rank.profiler_version, rank.framework_version) == ("2.27.3", "2.13.0")
