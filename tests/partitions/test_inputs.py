import shutil
import subprocess
import sys

import pytest

from afterrun.core.errors import AfterrunError
from afterrun.core.scope import Scope
from afterrun.core.tree import scan
from afterrun.partitions.inputs import find_graph
from tests.partitions.running import blamed, codes, edited, errors, verify


def test_every_file_is_listed_however_the_graph_is_named(demo):
    found = find_graph(scan(demo.parent))
    assert set(found.files) == {path for path in demo.rglob("*") if path.is_file()}
    for named in (demo, demo / "partitions", demo / "partitions/metadata.json"):
        assert repr(find_graph(scan(demo / "partitions"), partitions=named)) == repr(found)


def test_a_dataset_alone_is_nothing_to_verify(demo):
    assert find_graph(scan(demo / "dataset")) is None
    with pytest.raises(AfterrunError, match="holds no partition config"):
        find_graph(scan(demo), partitions=demo / "dataset")


@pytest.mark.parametrize("role", ["partitions", "dataset", "assignment"])
def test_a_named_path_must_exist(demo, role):
    with pytest.raises(AfterrunError, match="typo does not exist"):
        find_graph(scan(demo), **{role: demo / "typo"})


@pytest.mark.parametrize("size", [0, 12, 300])
def test_a_cut_config_is_an_error(demo, size):
    path = demo / "partitions/metadata.json"
    path.write_bytes(path.read_bytes()[:size])
    result = verify(demo)
    assert [(f.code, f.subject["path"]) for f in errors(result)] == [("unreadable-file", str(path))]


def test_competing_configs_are_named_and_none_is_chosen(demo):
    shutil.copytree(demo / "partitions", demo / "other")
    result = verify(demo)
    assert codes(result) == {"ambiguous-input", "not-checked"}
    assert not any(check.is_made for check in result.checks)
    assert codes(verify(demo, partitions=demo / "other")) == {"wrong-edge-ends"}


def test_leftovers_and_loops_change_nothing(sound):
    shutil.copy(sound / "partitions/metadata.json", sound / "partitions/._metadata.json")
    (sound / "partitions/part0/.DS_Store").touch()
    (sound / "partitions/loop").symlink_to(sound)
    assert verify(sound).findings == []


@pytest.mark.parametrize(
    "name",
    [
        "partitions/metadata.json",
        "partitions/part1/graph.dgl",
        "partitions/part1/orig_nids.dgl",
        "dataset",
        "dataset/item-feat-0.npy",
        "assignment/user.txt",
    ],
)
def test_links_out_of_the_scope_are_not_followed(sound, tmp_path, name):
    (sound / name).symlink_to((sound / name).rename(tmp_path / "outside"))
    assert verify(sound).findings == []
    (error,) = errors(verify(sound, scope=Scope((sound,))))
    assert "outside the job's folder" in error.message


def test_a_config_cannot_lead_out_of_the_scope(sound, tmp_path):
    (sound / "partitions/part2/node_feat.dgl").rename(tmp_path / "outside")
    with edited(sound / "partitions/metadata.json") as config:
        config["part-2"]["node_feats"] = "../../outside"
    assert blamed(verify(sound, scope=Scope((sound,)))) == {2}


def test_finding_a_graph_imports_nothing_heavy():
    heavy = "{'numpy', 'pyarrow', 'pandas', 'sqlalchemy'} & set(sys.modules)"
    program = f"import sys, afterrun.partitions.inputs; sys.exit(bool({heavy}))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
