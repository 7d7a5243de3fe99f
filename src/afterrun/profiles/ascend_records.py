"""The records and columns of Ascend's files, declared once for reading and for writing."""

from typing import Annotated

from msgspec import Meta, Struct, field

TIME_KEY, TRAFFIC_KEY = "Communication Time Info", "Communication Bandwidth Info"
SIZE_KEY = "Transit Size(MB)"

# Most values are written `0`, and as integers those cost no allocation.
Number = int | float | None
Duration = Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)] | None


class TimeInfo(Struct, gc=False, omit_defaults=True):
    start_us: Number = field(default=None, name="Start Timestamp(us)")
    elapse_ms: Duration = field(default=None, name="Elapse Time(ms)")
    transit_ms: Number = field(default=None, name="Transit Time(ms)")
    wait_ms: Number = field(default=None, name="Wait Time(ms)")
    synchronization_ms: Number = field(default=None, name="Synchronization Time(ms)")
    idle_ms: Number = field(default=None, name="Idle Time(ms)")
    wait_ratio: Number = field(default=None, name="Wait Time Ratio")
    synchronization_ratio: Number = field(default=None, name="Synchronization Time Ratio")


class Traffic(Struct, gc=False, omit_defaults=True):
    """One transport of one operator. `packets` maps a size in MB to a count and a time in ms."""

    size_mb: Number = field(default=None, name=SIZE_KEY)
    transit_ms: Number = field(default=None, name="Transit Time(ms)")
    bandwidth_gb_s: Number = field(default=None, name="Bandwidth(GB/s)")
    large_packet_ratio: Number = field(default=None, name="Large Packet Ratio")
    packets: dict[float, tuple[int | float, float]] | None = field(
        default=None, name="Size Distribution"
    )


class OpRecord(Struct, gc=False):
    time: TimeInfo = field(name=TIME_KEY)
    traffic: dict[str, Traffic] = field(default={}, name=TRAFFIC_KEY)


class LinkRecord(Struct, gc=False, omit_defaults=True):
    transport: str = field(name="Transport Type")
    size_mb: Number = field(default=None, name=SIZE_KEY)
    transit_ms: Number = field(default=None, name="Transit Time(ms)")
    bandwidth_gb_s: Number = field(default=None, name="Bandwidth(GB/s)")
    op_name: str | None = field(default=None, name="Op Name")


Matrix = dict[str, dict[str, LinkRecord]]  # entry -> "src-dst" -> link

TRANSPORTS = ("RDMA", "HCCS", "PCIE", "SDMA", "SIO")
ON_HOST_TRANSPORTS = ("HCCS", "PCIE", "SIO")  # which SDMA counts again

# Field of StepTime -> its column in step_trace_time.csv, and in the StepTraceTime table.
STEP_COLUMNS = {
    "computing_us": ("Computing", "computing"),
    "exposed_communication_us": ("Communication(Not Overlapped)", "communication_not_overlapped"),
    "overlapped_us": ("Overlapped", "overlapped"),
    "communication_us": ("Communication", "communication"),
    "free_us": ("Free", "free"),
    "stage_us": ("Stage", "stage"),
    "bubble_us": ("Bubble", "bubble"),
    "exposed_without_receive_us": (
        "Communication(Not Overlapped and Exclude Receive)",
        "communication_not_overlapped_and_exclude_receive",
    ),
    "preparing_us": ("Preparing", "preparing"),
}


def ratio(part: float | None, whole: float | None) -> float:
    """As the profiler rounds its ratios and bandwidths, and three times as fast as `round`."""
    return (part / whole * 1e4 + 0.5) // 1 / 1e4 if part and whole and abs(whole) >= 1e-15 else 0.0
