import gzip
import json
import random
import tracemalloc
from typing import Any

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterrun.profiles import trace_events
from afterrun.profiles.trace_events import stream_events
from tests.profiles.torch_jobs import span, write

EVENTS = [span("cpu_op", f"aten::op{n}", n, 2, args={"Ev Idx": n}) for n in range(4000)]
WHOLE = json.dumps({"before": 1, "traceEvents": EVENTS, "after": 2}).encode()


class Event(msgspec.Struct):
    name: str
    ts: float
    args: dict[str, Any] = {}


def read(path, shape=Event):
    header = {}
    return [event for batch in stream_events(path, shape, header) for event in batch], header


# Text and nesting that look like the end of an event, or of all events.
TRAPS = st.sampled_from(['}, {"ph": "X"', "}]}", '"traceEvents": [', "\\", "汉字" * 900])
VALUES = st.recursive(
    st.none() | st.integers(-9, 9) | TRAPS,
    lambda inner: st.lists(st.fixed_dictionaries({"name": inner}), max_size=4),
)


@given(
    events=st.lists(st.fixed_dictionaries({"name": TRAPS, "args": VALUES}), max_size=20),
    repeats=st.sampled_from([1, 40]),
    around=st.none() | st.tuples(VALUES, VALUES),
    style=st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":")}, {"ensure_ascii": False}]),
    name=st.sampled_from(["trace.json", "trace.json.gz"]),
)
def test_valid_traces_read_as_a_json_parser_reads_them(
    tmp_path, events, repeats, around, style, name
):
    events = events * repeats
    content = {"a": around[0], "traceEvents": events, "z": around[1]} if around else events
    path = write(tmp_path / name, json.dumps(content, **style).encode())
    assert read(path, dict) == (events, {"a": around[0], "z": around[1]} if around else {})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_other_encodings_and_line_ends(tmp_path, encoding):
    text = json.dumps({"host": "节点", "traceEvents": EVENTS}, indent=1, ensure_ascii=False)
    path = write(tmp_path / "t.json", text.replace("\n", "\r\n").encode(encoding))
    assert read(path, dict) == (EVENTS, {"host": "节点"})


@pytest.mark.parametrize("number", [0, 2500, 3999])
@pytest.mark.parametrize(
    ("written", "name"),
    [
        (b"tab\there\x01", "tab\there\x01"),
        (b"caf\xe9", "caf\N{REPLACEMENT CHARACTER}"),
        (b'<built-in "f">\n, "g"', '<built-in "f">\n, "g"'),
        (rb"C:\Users\me\x.py(3): f", r"C:\Users\me\x.py(3): f"),
    ],
)
def test_names_that_profilers_fail_to_escape(tmp_path, number, written, name):
    path = write(tmp_path / "t.json", WHOLE.replace(b'"aten::op%d"' % number, b'"%b"' % written))
    events, header = read(path)
    assert [event.ts for event in events] == list(range(4000))
    assert (events[number].name, header) == (name, {"before": 1, "after": 2})


@pytest.mark.parametrize("value", [b"", b"NaN"])
def test_missing_values_are_null(tmp_path, value):
    broken = WHOLE.replace(b'"Ev Idx": 7}', b'"Process Group Description": %b, "k": 1}' % value)
    events, _ = read(write(tmp_path / "t.json", broken))
    assert (len(events), events[7].args) == (4000, {"Process Group Description": None, "k": 1})


def test_a_windows_path_in_the_header_and_a_comma_after_the_last_event(tmp_path):
    path = write(tmp_path / "t.json", rb'{"traceEvents": [{"a": 1}, ], "traceName": "C:\logs"}')
    assert read(path, dict) == ([{"a": 1}], {"traceName": r"C:\logs"})


@pytest.mark.parametrize("content", [{"traceEvents": EVENTS[:3], "after": [{}]}, EVENTS[:3]])
def test_no_part_of_a_trace_passes_for_the_whole(tmp_path, content):
    data = json.dumps(content).encode()
    for length in range(len(data)):
        with pytest.raises(ValueError, match=r"cut short|empty|no list"):
            read(write(tmp_path / "t.json", data[:length]))


@pytest.mark.parametrize(
    "data",
    [
        WHOLE + WHOLE,
        WHOLE + WHOLE[-5000:],
        WHOLE[:300_000] + WHOLE,
        WHOLE[:300_000] + bytes(4096) + WHOLE[304_096:],
        WHOLE.replace(b'3000}}, {"ph"', b'3000}} {"ph"'),
        b'{"inner": {"traceEvents": []}}',
    ],
    ids=["twice", "longer-one-below", "interleaved", "hole", "no-comma", "nested"],
)
def test_mixed_up_files_are_refused(tmp_path, data):
    with pytest.raises(ValueError, match="not valid JSON"):
        read(write(tmp_path / "t.json", data))


def test_a_damaged_archive_is_refused_after_its_header_is_told(tmp_path):
    path, header = tmp_path / "t.json.gz", {}
    path.write_bytes(gzip.compress(WHOLE)[:-4])
    with pytest.raises(ValueError, match="compressed data"):
        list(stream_events(path, Event, header))
    assert header == {"before": 1}


def test_an_event_of_another_shape_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Expected `float`"):
        read(write(tmp_path / "t.json", WHOLE.replace(b'"ts": 3000', b'"ts": "soon"')))


def test_an_endless_event_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_events, "MAX_EVENT_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="over 1 MiB"):
        read(write(tmp_path / "t.json", [{"name": "x" * (5 << 20), "ts": 1}]))


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write(tmp_path / "t.json", b"[%b]" % b",".join([json.dumps(EVENTS)[1:-1].encode()] * 25))
    tracemalloc.start()
    count = sum(map(len, stream_events(path, Event)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 100_000
    assert peak < path.stat().st_size / 3


def test_a_changed_byte_never_loses_an_event_silently(tmp_path):
    chance, data = random.Random(1), json.dumps({"traceEvents": EVENTS[:30]}).encode()
    counts = set()
    for _ in range(600):
        changed = bytearray(data)
        changed[chance.randrange(len(data))] = chance.choice(b'"{}[],:\\\0\xff ')
        try:
            counts.add(len(read(write(tmp_path / "t.json", bytes(changed)))[0]))
        except ValueError:
            counts.add("refused")
    assert counts == {30, "refused"}
