"""From a job's captures to one format-free model.

`formats` lists the readers, `choice` picks each rank's capture, `shard` takes the rows, and
`stage` ties them together. Nothing outside this package knows a profile format.
"""
