"""Loading torch.profiler traces, against HolisticTraceAnalysis."""

import json
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.measure import AFTERRUN, Figure, made_once, measure, remover, tool_environment

RANKS, STEPS, LAYERS, KERNELS_PER_LAYER = 8, 5, 60, 104
MIN_SPEED_UP, MAX_MEMORY_SHARE = 5, 0.25

_PID, _COMPUTE_STREAM, _NCCL_STREAM = 4100, 7, 84
_HOST_OPS = ("aten::linear", "aten::t", "aten::as_strided", "aten::addmm")
_KERNELS = (
    "ampere_sgemm_128x64_tn",
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, "
    "at::detail::Array<char*, 3> >(int, at::native::CUDAFunctor_add<float>, "
    "at::detail::Array<char*, 3>)",
)
_ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
_SHAPES = '"Input Dims": [[2048, 1024], [1024, 1024], []], "Input type": ["float", "float", "int"]'
_OCCUPANCY = (
    '"queued": 0, "context": 1, "registers per thread": 96, "shared memory": 41760, '
    '"blocks per SM": 0.15, "warps per SM": 3, "grid": [12, 1, 1], "block": [640, 1, 1], '
    '"est. achieved occupancy %": 5'
)
_COLLECTIVE = (
    '"Collective name": "allreduce", "In msg nelems": 6553600, "Out msg nelems": 6553600, '
    f'"Group size": {RANKS}, "dtype": "Float", "Process Group Name": "0", '
    f'"Process Group Description": "default_pg", "Process Group Ranks": "{list(range(RANKS))}"'
)
_LOAD_WITH_HTA = (
    "import sys; from hta.trace_analysis import TraceAnalysis; "
    f"assert len(TraceAnalysis(trace_dir=sys.argv[1]).t.traces) == {RANKS}"
)


def _span(cat: str, name: str, pid: int, tid: int, ts: float, dur: float, args: str) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{cat}", "name": "{name}", "pid": {pid}, "tid": {tid},\n'
        f'    "ts": {ts:.3f}, "dur": {dur:.3f},\n    "args": {{\n      {args}\n    }}\n  }}'
    )


def _flow(phase: str, number: int, pid: int, tid: int, ts: float) -> str:
    return (
        f'  {{\n    "ph": "{phase}", "id": {number}, "pid": {pid}, "tid": {tid}, "ts": {ts:.3f},\n'
        '    "cat": "ac2g", "name": "ac2g", "bp": "e"\n  }'
    )


def _events(rank: int) -> Iterator[str]:
    """Per kernel: four host operators, two runtime calls and three flows, as in public traces."""
    chance, numbers, now_us = random.Random(rank), count(1), 5e9

    def host(cat: str, name: str, offset_us: float, duration_us: float, args: str) -> str:
        args = f'"External id": {next(numbers)}, {args}'
        return _span(cat, name, _PID, _PID, now_us + offset_us, duration_us, args)

    def launch(name: str, stream: int, duration_us: float, args: str) -> Iterator[str]:
        for offset_us, call in ((6, "cudaStreamIsCapturing"), (10, "cudaLaunchKernel")):
            number = next(numbers)
            yield host("cuda_runtime", call, offset_us, 3, f'"cbid": 211, "correlation": {number}')
            yield _flow("s", number, _PID, _PID, now_us + offset_us)
        args = f'"device": {rank}, "stream": {stream}, "correlation": {number}, {args}'
        yield _span("kernel", name, rank, stream, now_us + 20, duration_us, args)
        yield _flow("f", number, rank, stream, now_us + 20)

    for step in range(STEPS):
        step_us = LAYERS * (KERNELS_PER_LAYER + 1) * 50
        yield host("user_annotation", f"ProfilerStep#{step + 10}", 0, step_us, '"Ev Idx": 0')
        for _ in range(LAYERS):
            for _ in range(KERNELS_PER_LAYER):
                for depth, name in enumerate(_HOST_OPS, 1):
                    yield host("cpu_op", name, depth, 40 - 2 * depth, f'"Ev Idx": 1, {_SHAPES}')
                name, duration_us = chance.choice(_KERNELS), chance.uniform(25, 29)
                yield from launch(name, _COMPUTE_STREAM, duration_us, _OCCUPANCY)
                now_us += 50
            yield host("cpu_op", "record_param_comms", 1, 20, _COLLECTIVE)
            yield host("user_annotation", "nccl:all_reduce", 2, 18, _SHAPES)
            told = f"{_OCCUPANCY}, {_COLLECTIVE}"
            yield from launch(_ALL_REDUCE, _NCCL_STREAM, chance.uniform(25, 29), told)
            now_us += 50


def make_traces(folder: Path) -> None:
    folder.mkdir(parents=True)
    world = {"pg_name": "0", "pg_desc": "default_pg", "pg_size": RANKS, "ranks": [*range(RANKS)]}
    for rank in range(RANKS):
        about = {"backend": "nccl", "rank": rank, "world_size": RANKS, "pg_config": [world]}
        with (folder / f"rank{rank}.1750000000000000000.pt.trace.json").open("w") as file:
            file.write(f'{{\n  "schemaVersion": 1,\n  "distributedInfo": {json.dumps(about)},\n')
            file.write('  "baseTimeNanoseconds": 1749995000000000000,\n  "traceEvents": [\n')
            file.write(",\n".join(_events(rank)))
            file.write('\n  ],\n  "traceName": "benchmark"\n}')


def figures(work: Path) -> list[Figure]:
    traces, output = made_once(work / "traces", make_traces), work / "traces-output"
    python = tool_environment(work, "hta", "HolisticTraceAnalysis") / "python"
    command = [AFTERRUN, "analyze", "-d", traces, "--store", output / "store.db"]
    ours = measure(command, before=remover(output))
    other = measure([python, "-c", _LOAD_WITH_HTA, traces], repeats=1)
    size_mb = sum(path.stat().st_size for path in traces.iterdir()) / 1e6
    speed_up, memory_share = other.wall_s / ours.wall_s, ours.total_mb / other.total_mb
    return [
        Figure(
            case=f"`analyze`, torch.profiler traces of {RANKS} ranks, {size_mb:,.0f} MB",
            ours=str(ours),
            other=f"HolisticTraceAnalysis, loading only: {other}",
            result=f"{speed_up:.1f} times as fast, in {memory_share:.0%} of the memory",
            target=f"{MIN_SPEED_UP} times, in {MAX_MEMORY_SHARE:.0%}",
            is_met=speed_up >= MIN_SPEED_UP and memory_share <= MAX_MEMORY_SHARE,
        )
    ]
