"""Which rank or link slowed a job, what it cost, and what changed since earlier nights.

Everything here reads the store only, and knows no profile format. `stage` has the two entry
points; `summary`, `nights`, `changes` and `offenders` answer reports and commands.
"""
