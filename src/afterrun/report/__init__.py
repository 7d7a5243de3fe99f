"""HTML pages made from the store: a run's report, and the index of a night's jobs.

A module per section turns rows into the plain values of `parts`. The templates lay them out.
"""
