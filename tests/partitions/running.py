"""Running the whole stage in the test's own process."""

import pickle
import shutil
import tempfile
from concurrent.futures import Executor, Future
from pathlib import Path

from afterrun.core.pool import Pool
from afterrun.core.tree import scan
from afterrun.partitions import stage
from afterrun.partitions.inputs import find_graph


class _Here(Executor):
    def submit(self, function, /, *args):
        function, args = pickle.loads(pickle.dumps((function, args)))
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(*args))))
        return future


def pool_here():
    return Pool(2, _Here())


def verify(root, pool=None, scope=None, **options):
    pool = pool or pool_here()
    inputs = find_graph(scan(root, scope), **options)
    with tempfile.TemporaryDirectory() as scratch:
        plan = stage.plan(inputs, Path(scratch), pool)
        return stage.combine(plan, pool.map(stage.verify_partition, plan.units, ""))


def copy_of(source, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return Path(shutil.copytree(source, folder, copy_function=shutil.copyfile))


def errors(result):
    return [finding for finding in result.findings if finding.severity == "error"]


def codes(result):
    return {finding.code for finding in result.findings}


def blamed(result):
    return {f.subject["partition"] for f in errors(result) if "partition" in f.subject}


def unmade(result):
    return {check.name for check in result.checks if not check.is_made}
