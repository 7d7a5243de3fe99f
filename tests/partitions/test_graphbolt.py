import io
import os
import pickle
import random
import zipfile
from contextlib import suppress

import pytest

from afterrun.core.errors import UnreadableFileError
from afterrun.partitions.graphbolt import UnknownPickleError, read_graphbolt
from tests.partitions.running import blamed, codes, copy_of, edited, errors, unmade, verify

FILE = "fused_csc_sampling_graph.pt"


def rewrite(path, member, change):
    """Change one member, and keep the checksums true."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, change(content) if name.endswith(member) else content)


def graphbolt_set(samples, tmp_path, name="pipeline_graphbolt"):
    return copy_of(samples / "partitions" / name, tmp_path / "set")


def test_a_pickle_that_would_run_code_is_not_run_and_not_passed(sound, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(sound / "partitions/part0" / FILE, "w") as archive:
        archive.writestr("graph/data.pkl", pickle.dumps(MakesFolder(), protocol=2))
    with edited(sound / "partitions/metadata.json") as config:
        del config["part-0"]["part_graph"]
        config["part-0"]["part_graph_graphbolt"] = f"part0/{FILE}"
    result = verify(sound)
    assert not (tmp_path / "ran").exists()
    (finding,) = result.findings
    assert finding.code == "not-checked"
    assert "mkdir" in finding.message
    assert {"graph structure", "edge ends"} <= unmade(result)
    assert "feature values" not in unmade(result)
    assert [row.verdict for row in result.rows["partition"]] == ["partial", "passed", "passed"]


@pytest.mark.parametrize(
    ("name", "code"),
    [("pipeline_graphbolt", "wrong-edge-ends"), ("api_graphbolt_hetero", "malformed-graph")],
)
@pytest.mark.parametrize("has_edge_ids", [True, False])
def test_a_changed_source_is_found(samples, tmp_path, name, code, has_edge_ids):
    root = graphbolt_set(samples, tmp_path, name)
    for path in () if has_edge_ids else root.rglob(FILE):
        rewrite(path, "data.pkl", lambda b: b.replace(b"edge_attributes", b"edge_attributez"))
    assert verify(root).findings == []
    rewrite(root / "partitions/part1" / FILE, "data/2", lambda b: bytes([b[0] ^ 1]) + b[1:])
    result = verify(root)
    assert code in codes(result)
    assert blamed(result) == {1}


def test_the_halo_is_checked_without_graph_dgl(samples, tmp_path):
    root = graphbolt_set(samples, tmp_path, "api_graphbolt_hetero")
    with edited(root / "partitions/papers.json") as config:
        del config["part-0"]["part_graph"], config["part-1"]["part_graph"]
    assert verify(root).findings == []
    # The last edge ends at the last node, which is in the halo.
    rewrite(root / "partitions/part1" / FILE, "data/2", lambda b: b[:-4] + b[:4])
    assert {"wrong-halo", "incomplete-halo"} == {f.code for f in errors(verify(root))}


def test_a_mutated_pickle_never_escapes_as_another_error(samples, tmp_path):
    path = graphbolt_set(samples, tmp_path) / "partitions/part0" / FILE
    content, chance, read_count = path.read_bytes(), random.Random(0), 0

    def mutate(program):
        place = chance.randrange(len(program))
        return program[:place] + chance.randbytes(1) + program[place + 1 :]

    for _ in range(300):
        path.write_bytes(content)
        rewrite(path, "data.pkl", mutate)
        with suppress(UnreadableFileError, UnknownPickleError):
            read_count += bool(read_graphbolt(path))
    assert 0 < read_count < 300
