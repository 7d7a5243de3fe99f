"""The launch variables that we know. No other variable's value gets past the readers."""

import difflib
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from afterrun.launch.allowed import (
    ADDRESS,
    DEVICE_IDS,
    ENDPOINT,
    SWITCH,
    Allowed,
    anything,
    digits,
    one_of,
    python_int,
)

Stack = Literal["Rec SDK", "HCCL"]

INT32_MAX = 2**31 - 1

CONSEQUENCES: dict[Stack, str] = {
    "Rec SDK": "Rec SDK stops the job as it starts.",
    "HCCL": "HCCL cannot start (error EI0001).",
}


@dataclass(frozen=True)
class Variable:
    """A variable is checked only if the job uses its stack.

    `sign` matches the values which show that it does. It is `None` for a name that other software
    uses as well. `is_local` marks those that rightly differ between hosts or processes.
    """

    name: str
    stack: Stack
    allowed: Allowed
    default: str | None
    meaning: str
    sign: str | None = ".*"
    is_local: bool = False


# fmt: off
_VARIABLES = (
    Variable("MXREC_LOG_LEVEL", "Rec SDK", one_of("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"),
             "INFO", "Python log level; older releases take DEBUG, INFO and ERROR only"),
    Variable("TF_DEVICE", "Rec SDK", one_of("CPU", "NPU", "GPU", "NONE"), "NONE",
             "NPU turns on the check of merged tables", sign="[^/:]*"),  # not TensorFlow's /gpu:0
    Variable("AclTimeout", "Rec SDK", python_int(-1, INT32_MAX), "-1", "Timeout of ACL calls"),
    Variable("HD_CHANNEL_SIZE", "Rec SDK", python_int(2, 8192), "40",
             "Depth of the data channel from host to device"),
    Variable("KEY_PROCESS_THREAD_NUM", "Rec SDK", python_int(1, 10), "6",
             "Threads that process keys"),
    Variable("MAX_UNIQUE_THREAD_NUM", "Rec SDK", python_int(1, 8), "8",
             "Most threads that remove repeated keys"),
    Variable("FAST_UNIQUE", "Rec SDK", SWITCH, "0", "Remove repeated keys the faster way"),
    Variable("HOT_EMB_UPDATE_STEP", "Rec SDK", python_int(1, 1000), "1000",
             "Steps from one update of hot embeddings to the next"),
    Variable("GLOG_stderrthreshold", "Rec SDK", one_of("-2", "-1", "0", "1", "2"), "0",
             "C++ log level, from trace to error", sign=r"-\d+"),  # glog itself starts at 0
    Variable("USE_COMBINE_FAAE", "Rec SDK", SWITCH, "0", "Count keys over all tables together"),
    Variable("RECORD_KEY_COUNT", "Rec SDK", SWITCH, "0", "Record each key's count"),
    Variable("SSD_SAVE_COMPACT_LEVEL", "Rec SDK", python_int(0, 2), "2",
             "Files compacted on a save to SSD: none, those over a threshold, all"),
    Variable("USE_SHM_SWAP", "Rec SDK", SWITCH, "0", "Swap in the mode that is faster over PCIe"),
    Variable("HUGE_TLB_ENABLE", "Rec SDK", SWITCH, "0", "Use huge pages"),
    Variable("LCCL_DETERMINISTIC", "Rec SDK", SWITCH, "0", "Make LCCL deterministic", sign=None),
    Variable("LCAL_COMM_ID", "Rec SDK", ENDPOINT, None, "Where LCCL's processes meet", sign=None),
    Variable("ASCEND_VISIBLE_DEVICES", "Rec SDK", DEVICE_IDS, None,
             "The host's devices that the job may use", sign=None, is_local=True),
    Variable("OMPI_COMM_WORLD_RANK", "Rec SDK", digits(0, 4095), None,
             "The process's rank, set by MPI", sign=None, is_local=True),
    Variable("OMPI_COMM_WORLD_SIZE", "Rec SDK", digits(1, 4095), None,
             "Processes in the job, set by MPI", sign=None),
    Variable("OMPI_COMM_WORLD_LOCAL_SIZE", "Rec SDK", digits(1, 4095), None,
             "Processes on the host, set by MPI", sign=None, is_local=True),

    Variable("RANK_TABLE_FILE", "HCCL", anything("empty, or the path of a rank table"), "",
             "The rank table; Rec SDK reads it too", sign=".+"),
    Variable("CM_CHIEF_DEVICE", "HCCL", python_int(0, 511), "0",
             "Logical id of the chief host's coordinating device; Rec SDK reads it too"),
    Variable("CM_WORKER_SIZE", "HCCL", python_int(0, 32768), "0",
             "Devices in the job, not hosts; Rec SDK reads it too, up to 512"),
    Variable("CM_CHIEF_IP", "HCCL", ADDRESS, None, "The chief host"),
    Variable("CM_CHIEF_PORT", "HCCL", digits(0, 65520), None, "The chief host's port"),
    Variable("CM_WORKER_IP", "HCCL", ADDRESS, None, "This host", is_local=True),
    Variable("RANK_SIZE", "HCCL", digits(1), None, "Ranks in the job"),
    Variable("RANK_ID", "HCCL", anything("a rank, or a pod's name with a table of the cloud form"),
             None, "The process's rank", sign=None, is_local=True),
    Variable("DEVICE_ID", "HCCL", digits(0), None, "The process's device",
             sign=None, is_local=True),
    Variable("HCCL_CONNECT_TIMEOUT", "HCCL", digits(120, 7200), "120",
             "Seconds to wait for the other ranks to connect"),
    Variable("HCCL_EXEC_TIMEOUT", "HCCL", digits(0, INT32_MAX), "1836",
             "Seconds to wait for the other ranks in an operator; 0 is for ever"),
    Variable("HCCL_BUFFSIZE", "HCCL", digits(1), "200", "Each communicator's buffer, in MB"),
    Variable("HCCL_IF_BASE_PORT", "HCCL", digits(1024, 65520), "60000",
             "The first of 32 ports that HCCL takes on the host"),
    Variable("HCCL_RDMA_SL", "HCCL", digits(0, 7), "4", "RDMA service level"),
    Variable("HCCL_RDMA_TC", "HCCL", digits(0, 255, step=4), "132", "RDMA traffic class"),
    Variable("HCCL_SOCKET_FAMILY", "HCCL", one_of("AF_INET", "AF_INET6"), None,
             "IP version of the host's sockets"),
    Variable("HCCL_INTRA_PCIE_ENABLE", "HCCL", SWITCH, None, "Use PCIe within a host"),
    Variable("HCCL_INTRA_ROCE_ENABLE", "HCCL", SWITCH, None, "Use RoCE within a host"),
)
# fmt: on

VARIABLES = {variable.name: variable for variable in _VARIABLES}

# People copy these from Rec SDK's source, where they name constants and not variables.
_SOURCE_NAMES = {"RECSDK_LOG_LEVEL": "MXREC_LOG_LEVEL", "DEVICE_TYPE": "TF_DEVICE"}
_BY_CAPITALS = {name.upper(): name for name in VARIABLES} | _SOURCE_NAMES
# Real variables of other software, which only look like slips.
_LOOK_ALIKES = re.compile(
    r"[^HL]CCL_.*|OMPI_.*|HCCL_DETERMINISTIC|ASCEND_RT_VISIBLE_DEVICES|RANKTABLEFILE"
    r"|.?(RANK|DEVICE)_?I[DP].?|.+_(RANK_SIZE|RANK_TABLE_FILE)"
)


@lru_cache(maxsize=4096)
def meant_by(name: str) -> str | None:
    """The known variable of which the unknown `name` is a near miss."""
    capitals = name.upper()
    if len(name) > 40 or _LOOK_ALIKES.fullmatch(capitals):
        return None
    close = difflib.get_close_matches(capitals, _BY_CAPITALS, 1, cutoff=0.87)
    return _BY_CAPITALS[close[0]] if close else None
