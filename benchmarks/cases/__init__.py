"""A case takes the rig and the base number of rows, and yields rows of docs/performance.md."""

from benchmarks.cases import commands, links, protocol, tables

#: The headline figures.
MAIN = (
    protocol.two_parties,
    protocol.more_parties,
    protocol.libsodium,
    protocol.peers,
    links.links,
    commands.start_up,
    commands.approval,
    protocol.large,
)
MORE = (
    protocol.classic,
    tables.wide,
    tables.extremes,
    tables.sources,
    tables.cleaning,
    tables.outputs,
    links.cluster,
    commands.idle_daemon,
    commands.python_api,
)
CASES = {case.__name__: [case] for case in MAIN + MORE} | {"main": MAIN, "more": MORE}
