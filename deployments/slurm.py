"""Run a Dask scheduler here, and have Slurm start workers for it while there is work.

Whoever reaches a Dask scheduler can run code as its owner, so this one speaks only TLS, with keys
that only its owner can read. The Python environment, the jobs and AFTERRUN_HOME must be on storage
that the compute nodes share.
"""

import argparse
import contextlib
import shlex
import signal
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security

from afterrun.store.location import home, private_folder


def client_settings(security: Security, folder: Path) -> Path:
    """A shell file with the variables by which afterrun's Dask client finds its keys."""
    keys = {
        "CA_FILE": security.tls_ca_file,
        "CLIENT__CERT": security.tls_client_cert,
        "CLIENT__KEY": security.tls_client_key,
    }
    lines = []
    for name, content in keys.items():
        path = folder / f"{name.lower()}.pem"
        path.write_text(content)
        lines.append(f"export DASK_DISTRIBUTED__COMM__TLS__{name}={shlex.quote(str(path))}\n")
    (folder / "client.sh").write_text("".join(lines))
    return folder / "client.sh"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queue", help="the Slurm partition")
    parser.add_argument("--account")
    parser.add_argument("--cores", type=int, default=8, help="workers in one Slurm job")
    parser.add_argument("--memory", default="32GiB", help="of one Slurm job")
    parser.add_argument("--walltime", default="02:00:00")
    parser.add_argument("--jobs", type=int, default=4, help="Slurm jobs at most")
    parser.add_argument("--host", help="the address at which compute nodes reach this machine")
    parser.add_argument("--port", type=int, default=8786)
    parser.add_argument("--dry-run", action="store_true", help="print the job script; submit none")
    given = parser.parse_args()

    folder = private_folder(home() / "dask")
    security = Security.temporary()
    scheduler = {"host": given.host, "port": given.port, "dashboard_address": "127.0.0.1:0"}
    with SLURMCluster(
        queue=given.queue,
        account=given.account,
        cores=given.cores,
        processes=given.cores,  # a unit holds Python's lock, so one thread a process
        memory=given.memory,
        walltime=given.walltime,
        job_name="afterrun",
        security=security,
        shared_temp_directory=str(folder),
        log_directory=str(folder),
        worker_extra_args=["--no-dashboard"],
        scheduler_options=scheduler,
    ) as cluster:
        if given.dry_run:
            print(cluster.job_script())
        else:
            cluster.adapt(minimum_jobs=0, maximum_jobs=given.jobs)
        print(f". {shlex.quote(str(client_settings(security, folder)))}")
        print(f"afterrun nightly ROOT --dask {cluster.scheduler_address}", flush=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):  # leaving the block cancels the Slurm jobs
            signal.pause()


if __name__ == "__main__":
    main()
