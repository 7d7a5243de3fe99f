import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.core.errors import UnreadableFileError
from afterrun.launch.environment import MAX_ENVIRONMENT_BYTES, MAX_VARIABLES, read_environment
from afterrun.launch.stage import check_launch, named_launch
from tests.launch.making import SECRET, mutated, problems

CLEAN = {"RANK_TABLE_FILE": "/a b/hccl.json", "HCCL_BUFFSIZE": "400"}
PLAIN = "RANK_TABLE_FILE=/a b/hccl.json\nHCCL_BUFFSIZE=400\n"


def saved(folder, content):
    path = folder / "launch.env"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\0"),
        "MOTD=one\ntwo\0" + PLAIN.replace("\n", "\0"),
        PLAIN + "\0\0\0",
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        "NOTE=集群\n".encode("gbk") + PLAIN.encode(),
        "Launch settings\n\n" + PLAIN.replace("\n", ",,\n") + ",,\n",
        "PS1=\"unclosed\n" + PLAIN + "OPTS=-x \"y\" z\n",
        "BASH_FUNC_go%%=() {  cd /;\n RANK_SIZE=0\n}\n" + PLAIN,
        "SUDO_COMMAND=mpirun -x RANK_SIZE=0\n" + PLAIN,
        "KEY='-----BEGIN\nabc==\n-----END'\n" + PLAIN,
        "export RANK_TABLE_FILE='/a b/hccl.json' # x\n# RANK_SIZE=0\n  HCCL_BUFFSIZE = 400 # MB\n",
        'declare -x RANK_SIZE\ndeclare -x RANK_TABLE_FILE="/a b/hccl.json"\nHCCL_BUFFSIZE="400";',
        'export RANK_TABLE_FILE="/a b/hccl.json" HCCL_BUFFSIZE=400',
        "export HCCL_BUFFSIZE=400; export RANK_TABLE_FILE=/a\\ b/hccl.json",
        "HCCL_BUFFSIZE=1\nRANK_SIZE=0\nunset RANK_SIZE\necho $RANK_ID\n" + PLAIN,
    ],
)  # fmt: skip
def test_every_way_of_saving_gives_the_same_values(tmp_path, content):
    environment = read_environment(saved(tmp_path, content))
    assert (environment.values, environment.unclear, environment.computed) == (CLEAN, (), {})


@pytest.mark.parametrize(
    "line",
    ["RANK_SIZE=$DEVICE_NUM", 'RANK_SIZE="$(count)"', "RANK_SIZE: 8", 'A="x\nRANK_SIZE=8\ny"'],
)
def test_a_value_that_cannot_be_told_is_not_checked(tmp_path, line):
    result = check_launch(named_launch(saved(tmp_path, f"DEVICE_NUM=0\n{line}\n"), None))
    assert problems(result) == [("not-checked", "RANK_SIZE")]


def test_a_variable_that_cannot_be_told_is_not_taken_for_absent(tmp_path):
    content = "FAST_UNIQUE=0\nRANK_TABLE_FILE=$PWD/hccl.json\n"
    result = check_launch(named_launch(saved(tmp_path, content), None))
    assert problems(result) == [("not-checked", "RANK_TABLE_FILE")]


def test_a_file_without_variables_does_not_pass(tmp_path):
    result = check_launch(named_launch(saved(tmp_path, "# nothing yet\n"), None))
    assert problems(result) == [("not-checked", None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("some words\n", "no line has the form NAME=value"),
        ("declare -" + "x" * 1_000_000 + "!", "no line has the form NAME=value"),
        ('{"HCCL_BUFFSIZE": "1"}', "JSON without ENV_VARIABLES"),
        ("A=" + "x" * MAX_ENVIRONMENT_BYTES, "larger than the limit"),
        ("".join(f"V{n}=\n" for n in range(MAX_VARIABLES + 1)), "more than the limit"),
    ],
    ids=["words", "long word", "json", "bytes", "variables"],
)
def test_other_files_are_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(UnreadableFileError, match=cause):
        read_environment(saved(tmp_path, content))


def everything_told(env_file):
    inputs = named_launch(env_file, None)
    return repr((inputs, check_launch(inputs)))


@pytest.mark.parametrize(
    "content",
    [
        "TOKEN=@",
        "@",
        "@=",
        "TOKEN: @",
        "HCCL_BUFSIZE=@",
        "export HCCL_BUFFSIZE=0 TOKEN=@",
        "HCCL_BUFFSIZE=0 TOKEN=@",
        "HCCL_BUFFSIZE=0TOKEN=@",
        "HCCL_BUFFSIZE=0;TOKEN=@",
        "TOKEN=@\nHCCL_BUFFSIZE=${TOKEN}",
        'HCCL_BUFFSIZE="0\nTOKEN=@',
        'HCCL_BUFFSIZE="0\nTOKEN=@"',
        'HCCL_BUFFSIZE="0\nTOKEN="@"',
        "HCCL_BUFFSIZE='0\n@\n'",
        "HCCL_BUFFSIZE=0\nTOKEN=@\0A=1\0",
        'RANK_TABLE_FILE="/a\nTOKEN=@/b.json"',
        "RANK_TABLE_FILE=/a.json TOKEN=@/b.json",
        'RANK_TABLE_FILE="$PWD/a\nTOKEN=@"',
        'TOKEN="x\nHCCL_BUFFSIZE=@\n"',
        'export TOKEN="x HCCL_BUFFSIZE=@',
        '{"ENV_VARIABLES": {"TOKEN": "@", "HCCL_RDMA_SL": "9"}}',
        '{"ENV_VARIABLES": "@"}',
        '{"TOKEN": @}',
    ],
)
def test_a_secret_is_never_told(tmp_path, content):
    assert SECRET not in everything_told(saved(tmp_path, content.replace("@", SECRET)))


def test_the_current_environment_shows_known_variables_only(monkeypatch):
    monkeypatch.setenv("HCCL_BUFSIZE", SECRET)
    before = repr(named_launch(None, None))
    monkeypatch.setenv("TOKEN", SECRET)
    assert repr(named_launch(None, None)) == before
    assert SECRET not in everything_told(None)
    monkeypatch.setenv("HCCL_RDMA_SL", "5")
    assert repr(named_launch(None, None)) != before


@given(st.text(string.printable.strip() + " "))
def test_no_line_hides_the_ones_around_it(tmp_path, value):
    path = saved(tmp_path, f"RANK_SIZE=8\nOTHER={value}\n{PLAIN}")
    assert read_environment(path).values == {**CLEAN, "RANK_SIZE": "8"}


@pytest.mark.parametrize("line", ["{}={}\n", 'export {}="{}"\n', "{}={}\0"])
def test_mutated_environments_end_in_findings_without_the_secret(tmp_path, line):
    chance, codes = random.Random(7), set()
    # A mutation could cut out all that stands between a known name and a secret close by.
    variables = {**CLEAN, "FAST_UNIQUE": "1", "TOKEN": "=" * 130 + SECRET, "RANK_ID": "3"}
    content = "".join(line.format(*pair) for pair in variables.items()).encode()
    for _ in range(300):
        inputs = named_launch(saved(tmp_path, mutated(content, chance)), None)
        result = check_launch(inputs)
        assert SECRET not in repr((inputs, result))
        codes |= {finding.code for finding in result.findings}
    assert {"invalid-variable", "doubtful-variable"} <= codes
