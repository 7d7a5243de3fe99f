import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from afterrun.core.errors import UnreadableFileError
from afterrun.partitions.arrays import schema_of
from afterrun.partitions.dgl_files import read_graph, read_tensors
from afterrun.partitions.graph import edge_ends

DTYPES = st.sampled_from(["i1", "i2", "i4", "i8", "u1", "f2", "f4", "f8"])


def described(by_name):
    plain = {name: np.asarray(array) for name, array in by_name.items()}
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in plain.items()}


def assert_read_as_dgl_does(dgl, path):
    if path.name != "graph.dgl":
        assert described(read_tensors(path)) == described(dgl.data.utils.load_tensors(str(path)))
        return
    ours, (theirs,) = read_graph(path), dgl.load_graphs(str(path))[0]
    assert [matrix.form.lower() for matrix in ours.matrices] == theirs.formats()["created"]
    assert ours.node_count == theirs.num_nodes()
    assert described(ours.fields["node"]) == described(theirs.ndata)
    assert described(ours.fields["edge"]) == described(theirs.edata)
    for matrix in ours.matrices:
        assert np.array_equal(edge_ends(matrix, ours.node_count), theirs.edges(order="eid"))


def test_every_sample_reads_as_in_dgl(samples, dgl):
    paths = list((samples / "partitions").rglob("*.dgl"))
    assert len(paths) > 150
    for path in paths:
        assert_read_as_dgl_does(dgl, path)


@given(
    st.dictionaries(
        st.text("ab/:é节", min_size=1, max_size=5),
        arrays.arrays(DTYPES, arrays.array_shapes(min_side=0, max_side=4)),
        max_size=3,
    )
)
def test_any_tensors_read_as_in_dgl(dgl, by_name):
    import torch

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "features.dgl")
        dgl.data.utils.save_tensors(str(path), {n: torch.tensor(a) for n, a in by_name.items()})
        assert_read_as_dgl_does(dgl, path)


@given(
    edges=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=20),
    formats=st.lists(st.sampled_from(["coo", "csr", "csc"]), min_size=1, unique=True),
    id_type=st.sampled_from(["int32", "int64"]),
)
def test_any_graph_reads_as_in_dgl(dgl, edges, formats, id_type):
    import torch

    ends = torch.tensor(edges, dtype=getattr(torch, id_type)).reshape(-1, 2).T.contiguous()
    graph = dgl.graph(tuple(ends), num_nodes=7)
    graph.ndata["x"], graph.edata["y"] = torch.eye(7), torch.arange(len(edges))
    with tempfile.TemporaryDirectory() as folder:
        dgl.save_graphs(str(Path(folder, "graph.dgl")), [graph], formats=formats)
        assert_read_as_dgl_does(dgl, Path(folder, "graph.dgl"))


def test_bfloat16_keeps_its_name(dgl, tmp_path):
    import torch

    dgl.data.utils.save_tensors(str(tmp_path / "f"), {"x": torch.ones(3, 2, dtype=torch.bfloat16)})
    assert str(schema_of(read_tensors(tmp_path / "f")["x"])) == "bfloat16 of shape (n, 2)"


@pytest.mark.parametrize(("name", "read"), [("graph", read_graph), ("node_feat", read_tensors)])
def test_any_other_length_is_refused(demo, name, read):
    path = demo / f"partitions/part0/{name}.dgl"
    content = path.read_bytes()
    for size in (*range(0, len(content), 23), len(content) - 1, len(content) + 1):
        path.write_bytes((content + b"\0")[:size])
        with pytest.raises(UnreadableFileError):
            read(path)
