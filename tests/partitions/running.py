"""Running the whole stage in the test's own process."""

import json
import shutil
import tempfile
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from pathlib import Path

from afterrun.core.pool import Pool
from afterrun.core.tree import scan
from afterrun.partitions import stage
from afterrun.partitions.inputs import find_graph


class _Here(Executor):
    def submit(self, function, /, *args):
        future = Future()
        future.set_result(function(*args))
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


@contextmanager
def edited(path):
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


def errors(result):
    return [finding for finding in result.findings if finding.severity == "error"]


def codes(result):
    return {finding.code for finding in result.findings}


def blamed(result):
    return {f.subject["partition"] for f in errors(result) if "partition" in f.subject}


def unmade(result):
    return {check.name for check in result.checks if not check.is_made}
