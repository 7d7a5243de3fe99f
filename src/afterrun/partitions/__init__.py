"""Verifying DistDGL partitions against their config, their dataset and their assignment.

`inputs` finds the files and `stage` runs the work. Between them lie the readers (`config`,
`dataset`, `dgl_files`, `graphbolt`, `chunks`), what is prepared once for all partitions
(`sources`, `numbering`, `ledger`, `catalog`), the checks of one partition (`structure`, `halo`,
`features`, `by_id`, `order_free`, `dgl_load`), and the summing up (`blame`, `outcomes`, `balance`).
"""
