"""The forms in which datasets and configs come. Each gives the clean result, or names its cause."""

import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from afterrun.partitions import sources
from tests.partitions.running import blamed, codes, edited, errors, verify

BUYS = "user:buys:item"
RESAVED = {
    "comma": lambda text: text.replace(" ", ",").encode(),
    "semicolon, CRLF": lambda text: text.replace(" ", ";").replace("\n", "\r\n").encode(),
    "tab, UTF-16": lambda text: text.replace(" ", "\t").encode("utf-16"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "heading": lambda text: f"Edges of 2026\n\nsrc dst\n{text}".encode(),
    "empty rows": lambda text: text.replace(" ", ",").replace("\n", "\n\n", 3).encode(),
    "empty cells": lambda text: text.replace(" ", ",").replace("\n", ",\n").encode(),
    "spaces": lambda text: text.replace(" ", ", ").encode(),
    "quotes": lambda text: f'"{text.strip()}"'.replace(" ", '","').replace("\n", '"\n"').encode(),
    "savetxt": lambda text: re.sub(r"\d+", lambda n: f"{int(n[0]):.18e}", text).encode(),
    "no last line end": lambda text: text.strip().encode(),
}


def only_error(root):
    result = verify(root)
    (error,) = errors(result)
    assert blamed(result) == set()
    return error.message


@pytest.mark.parametrize("form", RESAVED)
def test_resaved_text(sound, form):
    for path in (sound / "dataset/user-buys-item-0.csv", sound / "assignment/user.txt"):
        path.write_bytes(RESAVED[form](path.read_text()))
    assert verify(sound).findings == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_resaved_json(sound, encoding):
    for path in sound.rglob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent="\t", sort_keys=True)
        path.write_text(text, encoding, newline="\r\n")
    assert verify(sound).findings == []


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        ("", "should be 360 rows in the dataset's edge list for user:buys:item, but there are 359"),
        ("1 1\n1 1", "but there are more"),
        ("7", "Expected 2 columns"),
        ("7 ", "empty cell"),
        ("7 x", "invalid value 'x'"),
        ("7 60", "the number 60, where only 0 to 59 can be"),
    ],
)
def test_a_bad_edge_list_is_no_partitions_fault(sound, last_line, cause):
    path = sound / "dataset/user-buys-item-0.csv"
    path.write_text("\n".join([*path.read_text().splitlines()[:-1], last_line]))
    assert cause in only_error(sound)


def test_a_bad_first_line_is_not_taken_for_a_heading(sound):
    path = sound / "dataset/user-buys-item-0.csv"
    path.write_text(f"x{path.read_text()}")
    assert "line 1 has a cell that is not a whole number" in only_error(sound)


def write_numpy(path, rows):
    with path.open("wb") as file:
        np.save(file, np.asfortranarray(rows.astype(rows.dtype.newbyteorder(">"))))


def write_columns(path, rows):
    columns = rows.T if rows.ndim == 2 else [rows]
    parquet.write_table(pa.table({f"c{i}": column for i, column in enumerate(columns)}), path)


def write_lists(path, rows):
    if rows.ndim == 1 or rows.dtype.kind == "i":
        return write_columns(path, rows)
    return parquet.write_table(
        pa.table({"x": pa.array(rows.tolist(), pa.list_(pa.float32()))}), path
    )


@pytest.mark.parametrize("write", [write_numpy, write_columns, write_lists])
@pytest.mark.parametrize("unit_bytes", [200, 1 << 20])
def test_other_formats_and_uneven_chunks(demo, monkeypatch, write, unit_bytes):
    expected = verify(demo)
    monkeypatch.setattr(sources, "_UNIT_BYTES", dict.fromkeys(sources._UNIT_BYTES, unit_bytes))
    with edited(demo / "dataset/metadata.json") as meta:
        groups = [meta["edges"], *meta["node_data"].values(), *meta["edge_data"].values()]
        for files in (files for group in groups for files in group.values()):
            path = demo / "dataset" / files["data"][0]
            rows = np.loadtxt(path, int) if path.suffix == ".csv" else np.load(path)
            files["format"] = {"name": "numpy" if write is write_numpy else "parquet"}
            files["data"] = [f"{path.stem}:{i}" for i in range(4)]
            for name, chunk in zip(files["data"], np.split(rows, [0, 7, 50]), strict=True):
                write(path.with_name(name), chunk)
        for noun in ("node", "edge"):
            meta[f"num_{noun}s_per_chunk"] = [[1, n - 1] for n in meta.pop(f"num_{noun}s_per_type")]
    assert verify(demo) == expected


def test_a_parquet_shape_is_not_evaluated(sound, tmp_path):
    shape = f"__import__('os').mkdir({str(tmp_path / 'ran')!r})"
    parquet.write_table(pa.table({"x": [1]}, metadata={"shape": shape}), sound / "dataset/x")
    with edited(sound / "dataset/metadata.json") as meta:
        meta["node_data"]["item"]["feat"] = {"format": {"name": "parquet"}, "data": ["x"]}
    assert "dataset/x" in only_error(sound)
    assert not (tmp_path / "ran").exists()


def test_a_moved_dataset(sound, tmp_path):
    with edited(sound / "dataset/metadata.json") as meta:
        meta["edges"][BUYS]["data"] = [str(tmp_path / "gone/chunks/user-buys-item-0.csv")]
    assert codes(verify(sound)) == {"dataset-moved"}
    copy = shutil.copytree(sound / "dataset", tmp_path / "copy")
    (sound / "dataset/user-buys-item-0.csv").unlink()
    (error,) = errors(verify(sound))
    assert "seems to have moved" in error.message
    assert "--orig-dataset-dir" in error.advice
    assert codes(verify(sound, dataset=copy)) == {"dataset-moved"}


def test_a_config_of_the_oldest_form(samples, damage, tmp_path):
    root = shutil.copytree(samples / "partitions/api_homo_metis_hop1_v1", tmp_path / "set")
    with edited(next(root.glob("partitions/*.json"))) as config:
        del config["ntypes"], config["etypes"]
        config["node_map"] = [end for _, end in config["node_map"]["_N"]]
        config["edge_map"] = config["edge_map"]["_N:_E:_N"]
    target = damage.Target(root, seed=0)
    for name in ("node_feat.dgl", "edge_feat.dgl"):
        target.write(name, {key.split("/")[1]: rows for key, rows in target.read(name).items()})
    assert verify(root).findings == []


def test_edge_types_that_are_bare_relations(demo, damage):
    path = demo / "partitions/metadata.json"
    path.write_text(path.read_text().replace(BUYS, "buys"))
    target = damage.Target(demo, seed=0)
    for target.part in range(3):
        for name in ("edge_feat.dgl", "orig_eids.dgl"):
            target.write(name, {k.replace(BUYS, "buys"): v for k, v in target.read(name).items()})
    assert codes(verify(demo)) == {"outdated-partition-config", "wrong-edge-ends"}
