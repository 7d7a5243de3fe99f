"""Findings of diagnosis, within a run and between runs."""

from afterrun.core.findings import Code

SLOW_RANK = Code(
    "slow-rank",
    "warning",
    "A rank works longer than the ranks that do the same work, and the job waits for it.",
    "Run the rank on another device. If the delay stays with the rank, look at its data and code.",
)
SLOW_HOST = Code(
    "slow-host",
    "warning",
    "Every captured rank of a host is slow.",
    "Check the host's cooling, power limit and other processes, or run the job without it.",
)
SLOW_LINK = Code(
    "slow-link",
    "warning",
    "A link moves data more slowly than links with the same transport and similar traffic.",
    "Check the link's state and error counters at both ends, and test its bandwidth when idle.",
)
STAGE_IMBALANCE = Code(
    "stage-imbalance",
    "info",
    "One pipeline stage has more work than the others, which wait for it.",
    "Move layers off that stage. If it is one host and was even before, check that host.",
)
UNEVEN_LOAD = Code(
    "uneven-load",
    "info",
    "Ranks have unequal work, and the busiest changes from step to step. No rank is at fault.",
    "Even out the batches, for example by packing sequences to equal lengths.",
)
STALL = Code(
    "stall",
    "info",
    "A few steps took much longer than the rest.",
    "Look for garbage collection, checkpoints, evaluation or data loading in those steps.",
)
RDMA_RETRANSMISSION = Code(
    "rdma-retransmission",
    "warning",
    "An RDMA transfer took seconds, as it does when lost packets are sent again after a timeout.",
    "Check the ports' drop counters, and that flow control is set alike on hosts and switches.",
)
SMALL_PACKETS = Code(
    "small-packets",
    "info",
    "Much of the step goes on packets too small to use the links' bandwidth.",
    "Fuse small operators, or raise the gradient bucket or micro-batch size.",
)
REGRESSION = Code(
    "regression",
    "warning",
    "The step, a stage or a class of links is slower than on the job's earlier nights.",
    "Start with what changed. `afterrun compare` sets two runs side by side.",
)
REPEAT_OFFENDER = Code(
    "repeat-offender",
    "warning",
    "A host, device or link that is slow in this run was slow on other nights or in other jobs.",
    "Take it out of service and have it tested.",
)
