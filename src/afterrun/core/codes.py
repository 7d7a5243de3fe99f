"""Findings that any stage can raise."""

from afterrun.core.findings import Code

UNREADABLE_FILE = Code(
    "unreadable-file",
    "error",
    "A file is missing, damaged, empty, over a limit, or outside the folders that may be read.",
    "Copy the file again from where it was written, then run again.",
)
NOT_CHECKED = Code(
    "not-checked",
    "warning",
    "A check could not be made with the files at hand. It did not pass.",
    "Add the input that the message names, then run again.",
)
AMBIGUOUS_INPUT = Code(
    "ambiguous-input",
    "warning",
    "Several files or folders compete for one role, so none of them was used.",
    "Name the right one under [inputs] in afterrun.toml, or with the command's option.",
)
WORKER_LOST = Code(
    "worker-lost",
    "error",
    "A unit of work ended every worker that tried it, or kept failing.",
    "Check the workers' memory limit and the file system, then run again.",
)
JOB_FAILED = Code(
    "job-failed",
    "error",
    "The nightly flow could not analyse a job at all. It went on with the others.",
    "Use `afterrun run` on the job's folder to see more, and to try again.",
)
