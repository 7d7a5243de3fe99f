"""Legacy profiles in which every file says whose it is."""

from afterrun.core.tree import scan
from afterrun.legacy.stage import convert, find_legacy, plan
from tests.launch.making import servers_table, write_table

TRACE = "step_trace_raw_N_detail_time.csv"
SOME = (TRACE, "hccl_raw_N.csv", "aicore_intermediate_N_type.csv")


def named(pattern, number):
    return pattern.replace("N", str(number))


def content(pattern, rank):
    return f"{pattern} of rank {rank}\r\n".encode()


def host_folder(root, alias):
    return root / f"cluster_profiler/{alias}/profiler"


def make_tree(root, table=None, patterns=SOME, id_key="device_id"):
    """Aliases count down, as they need not follow the table's order."""
    servers = (table := table or servers_table())["server_list"]
    write_table(root / "hccl.json", table)
    lines = []
    for number, server in enumerate(servers):
        lines.append(f"{server['server_id']} {len(servers) - number}\n")
        (folder := host_folder(root, len(servers) - number)).mkdir(parents=True)
        for device in server["device"]:
            for pattern in patterns:
                path = folder / named(pattern, device[id_key])
                path.write_bytes(content(pattern, device["rank_id"]))
    (root / "host_ips_mapping.txt").write_text("".join(lines))
    return root


def expected(ranks, patterns=SOME):
    return {named(p, rank): content(p, rank) for rank in ranks for p in patterns}


def planned(root, **named_inputs):
    return plan(find_legacy(scan(root), **named_inputs))


def run(root, destination, pool, **options):
    return convert(planned(root), destination, pool, **options)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def copies(destination):
    """The published files, without those that the conversion adds."""
    return {
        name: data
        for name, data in snapshot(destination / "profiler").items()
        if name != "conversion_manifest.json" and not data.startswith(b'{"context_mode"')
    }


def codes(result):
    return [finding.code for finding in result.findings]
