"""A party's say in a run: its protected rows, its limit, its choice of twins, and its approvals."""

from collections.abc import Sequence
from math import floor

import numpy as np
import polars as pl
from numpy.typing import NDArray

from twinless.daemon import clock
from twinless.daemon.journal import counted, plans, record, wishes
from twinless.daemon.outputs.record import Hashes, Record, among, as_hashes
from twinless.daemon.outputs.scope import Scope
from twinless.daemon.outputs.undo import Undo
from twinless.protocol.rows.groups import Pairs
from twinless.protocol.rows.table import Positions, RowId
from twinless.protocol.run.outputs import Holds

#: Without max_removed, runs may name this share of the rows, or this many if that is more.
DEFAULT_SHARE, DEFAULT_ROWS = 0.1, 20


def plan_of(record: Record, pairs: Pairs) -> NDArray[np.int64]:
    """The pairs as the journal keeps a plan: a row for each, with `plans.FIELDS`."""
    both = np.concatenate(pairs)
    return np.concatenate([record.id_hashes(both), record.row_hashes(both)]).reshape(4, -1).T


def _plan_frame(plan: bytes | NDArray[np.int64]) -> pl.DataFrame:
    values = as_hashes(plan) if isinstance(plan, bytes) else plan
    return pl.DataFrame(values.reshape(-1, 4), dict.fromkeys(plans.FIELDS, pl.Int64), orient="row")


class PartyConsent:
    def __init__(self, scope: Scope, record: Record) -> None:
        self._scope, self._record = scope, record
        self._job, self._source = scope.job, scope.source
        self._name, self._run = scope.report.job, scope.report.run
        self.blank_rows_match = scope.job.blank_rows == "match"

    def protected(self) -> Positions:
        self._scope.protect.count_unknown()  # raises now, rather than after all the work
        return self._scope.protect.rows()

    # max_removed

    def allowance(self) -> int:
        with self._scope.journal() as database:
            used, most_rows = counted.usage(database, self._name, self._run)
        rows, share = max(most_rows, self._source.snapshot.rows), self._job.max_removed
        if share == 1:  # no limit, even if the rows are all new each day
            return rows
        if share is None:
            return max(max(floor(DEFAULT_SHARE * rows), DEFAULT_ROWS) - used, 0)
        return max(floor(round(share * rows, 6)) - used, 0)

    def count_new(self, pairs: Pairs) -> int:
        return self._new(pairs)[0]

    def use_allowance(self, pairs: Pairs) -> None:
        count, rows, twins = self._new(pairs)
        with self._scope.journal() as database:
            size, hashes = self._source.snapshot.rows, (rows.tobytes(), twins.tobytes())
            counted.add(database, self._name, self._run, size, count, *hashes)

    def _new(self, pairs: Pairs) -> tuple[int, Hashes, Hashes]:
        """The count, and the ID hashes of the new rows to remove and of the new twins.

        A new twin counts only in a group that has no new row to remove. If it never did, a peer
        could test rows that are counted already against every other row, with no limit.
        """
        with self._scope.journal() as database:
            removed, twins = map(as_hashes, counted.before(database, self._name, self._run))
        rows, kept = map(self._record.id_hashes, pairs)
        new = ~among(rows, removed)
        new_twins = pl.Series(kept[~among(kept, np.append(removed, twins))]).unique().to_numpy()
        uncounted = ~among(new_twins, kept[new])
        return int(new.sum() + uncounted.sum()), rows[new], new_twins

    # Twins and pairs

    def rank_twins(self, rows: Positions, groups: Positions) -> NDArray[np.int64]:
        """The twin of a waiting plan ranks first, and a row on the record last."""
        on_record = self._record.unfit_as_twin(rows)
        ranks = on_record.astype(np.int64)
        with self._scope.journal() as database:
            earlier = [plan for (plan,) in plans.of_job(database, self._name, repr(self._job.keep))]
        if earlier:
            hashes = self._record.id_hashes(rows)
            members = pl.DataFrame({"id_hash": hashes, "group": groups}).with_row_index("place")
            members = members.filter(~on_record)
            twins = members.rename({"id_hash": "kept_hash"})
            for number, plan in enumerate(earlier, 1):  # a later plan wins
                waiting = _plan_frame(plan).join(members.drop("place"), on="id_hash")
                ranks[twins.join(waiting, on=["kept_hash", "group"], how="semi")["place"]] = -number
        return ranks

    def holds(self, pairs: Pairs) -> Holds:
        approvals = np.zeros(len(pairs.rows), np.int64)
        not_approved = np.zeros(len(pairs.rows), bool)
        if self._job.needs_approval:
            approvals = self._approvals(pairs)
            if self._job.apply != "delete":
                # A file still has the rows that were removed, and each run finds them again.
                used = self._record.describe(pairs)["approval"].fill_null(0).to_numpy()
                approvals = np.where(used, used, approvals)
            not_approved = approvals == 0
        referenced = self._source.referenced(np.sort(pairs.rows))
        return Holds(
            not_approved=not_approved,
            twin_removed=self._record.unfit_as_twin(pairs.twins)
            & ~self._record.unfit_as_twin(pairs.rows),
            referenced={table: np.isin(pairs.rows, rows) for table, rows in referenced.items()},
            approvals=approvals,
        )

    def _approvals(self, pairs: Pairs) -> NDArray[np.int64]:
        """For each pair, the number of its approval, unless that was revoked or undone later."""
        with self._scope.journal() as database:
            decisions = plans.decisions(database, self._name)
            undone = record.undone_since(database, self._name, clock.month_ago())
        numbers = np.zeros(len(pairs.rows), np.int64)
        if decisions:
            found = _plan_frame(plan_of(self._record, pairs)).with_row_index("place")
            restored = pl.DataFrame(undone, {"id_hash": pl.Int64, "at": pl.Float64}, orient="row")
            for decision in decisions:
                plan = _plan_frame(decision.pairs)
                if not decision.revokes:
                    later = restored.filter(pl.col("at") >= decision.at)
                    plan = plan.join(later, on="id_hash", how="anti")
                places = found.join(plan, on=plans.FIELDS, how="semi")["place"]
                numbers[places] = 0 if decision.revokes else decision.number
        return numbers

    # Undoing

    def wish_undo(self, ids: Sequence[RowId] | None) -> bytes | None:
        undo = Undo(self._scope, self._record)
        wanted = None if ids is None else undo.select(ids).tobytes()
        with self._scope.journal() as database:
            wishes.add(database, self._run, undo.undoes, wanted)
        return wanted

    def answer_undo(self, wanted: bytes | None) -> tuple[bool, bool]:
        undo = Undo(self._scope, self._record)
        rows = undo.rows(wanted)["id_hash"].to_numpy()
        with self._scope.journal() as database:
            asked = wishes.standing(database, undo.undoes)
        wished = None in asked or among(rows, as_hashes(b"".join(filter(None, asked)))).all()
        return bool(wished or not self._job.needs_approval), len(rows) > 0
