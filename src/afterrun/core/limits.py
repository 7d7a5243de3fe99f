"""Sizes beyond which input is refused at once. docs/inputs.md lists them."""

MIB = 1 << 20
GIB = 1 << 30

MAX_FOLDER_DEPTH = 64
MAX_TREE_ENTRIES = 5_000_000
MAX_RANKS = 1 << 20
MAX_PARTITIONS = 1 << 16
MAX_SETTINGS_BYTES = 64 * MIB  # rank tables, configs, environments, metadata
MAX_PROFILE_BYTES = 2 * GIB  # one profile file that is read whole; timelines are streamed
