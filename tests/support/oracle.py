"""The job in plain Python, with nothing hidden: what every private run is compared with."""

import csv
from collections import defaultdict


def read_table(path, id_column="id"):
    """{ID: {column: cell}}, in the file's order."""
    with path.open(newline="", encoding="utf-8") as file:
        return {row.pop(id_column): row for row in csv.DictReader(file)}


def write_table(path, table, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *columns])
        writer.writerows([row_id, *map(row.get, columns)] for row_id, row in table.items())
    return path


def removals(tables, match, bags=None, only=None):
    """{removed ID: the ID kept for it}. The first of `tables` leads.

    `tables` is {party: table}, and `bags` is {party: {bag: columns}}.
    """
    bag_of = {
        (party, column): bag
        for party, named in (bags or {}).items()
        for bag, columns in named.items()
        for column in columns
    }
    first, removed = {}, {}
    for row_id in next(iter(tables.values())):
        if not all(row_id in table for table in tables.values()):
            continue
        if only is not None and row_id not in only:
            continue
        if any(not any(table[row_id].values()) for table in tables.values()):
            continue  # blank at some party
        joint = defaultdict(list)
        for party, table in tables.items():
            for column, cell in table[row_id].items():
                place = party, column
                joint["all" if match == "unordered" else bag_of.get(place, place)].append(cell)
        key = frozenset((bag, tuple(sorted(cells))) for bag, cells in joint.items())
        if (kept := first.setdefault(key, row_id)) != row_id:
            removed[row_id] = kept
    return removed
