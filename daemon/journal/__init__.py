"""All that outlives a run, in one SQLite file: runs, promises, removals, approvals, commands."""
