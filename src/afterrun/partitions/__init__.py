"""Verifying DistDGL partitions against their config, their dataset and their assignment.

`inputs` finds the files, and `stage` runs the work in three steps:

- `claims` and `evidence` prepare what all partitions need, with `originals`, `numbering`, `ledger`
  and `catalog`;
- `verify` checks one partition, with `structure`, `placement`, `halo`, `features`, `by_id`,
  `order_free` and `dgl_load`;
- `agreement`, `blame`, `outcomes` and `balance` sum up the verdicts.

The readers are `config`, `dataset`, `dgl_files`, `graphbolt` and `chunks`. A new invariant is an
entry in `invariants`, a code, and a function that `verify` calls.
"""
