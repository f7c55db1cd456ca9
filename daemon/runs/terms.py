"""What this party has agreed to: a job's terms, and the parameters that bind a run to them."""

from twinless.daemon.report import Report
from twinless.daemon.settings.config import Config, Job
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.methods.names import method_term
from twinless.protocol.parties import Parties
from twinless.protocol.run.params import RunParams
from twinless.protocol.wire.control import Purpose
from twinless.protocol.wire.terms import SharedBag, Terms, compare


def terms_of(me: str, job: Job) -> Terms:
    unordered = job.match == "unordered"
    bags = [
        SharedBag(
            name=name.casefold(),
            parties=tuple(sorted({me, *bag.peers})),
            cleaning=job.bag_cleaning(name),
        )
        for name, bag in job.shared_bags.items()
    ]
    return Terms(
        parties=tuple(sorted(job.parties)),
        leader=job.led_by,
        match=job.match,
        method=method_term(job.method, job.group),
        align=job.align,
        cleaning=job.bag_cleaning(None) if unordered else None,
        shared_bags=() if unordered else tuple(sorted(bags, key=str)),
    )


def agreed_job(config: Config, peer: str, name: str, terms: Terms) -> Job:
    """The job `name`, if this party has agreed to run it with `peer` on `terms`."""
    job = config.jobs.get(name)
    # A party outside the job must not learn its terms, or that it exists.
    if job is None or peer not in job.parties:
        raise TwinlessError(
            f'{peer} asked for the job "{name}", which is not set here with it among the parties. '
            "Add it if you agree.",
            Reason.UNKNOWN_JOB,
        )
    config.require_unchanged(name)
    compare(config.name, terms_of(config.name, job), peer, terms)
    return job


def params_for(config: Config, report: Report, capacity: int) -> RunParams:
    job = config.jobs[report.job]
    terms = terms_of(config.name, job)
    return RunParams(
        run=report.run,
        purpose=Purpose(**report.model_dump(include=set(Purpose.model_fields))),
        parties=Parties(config.name, report.leader, terms.parties),
        terms=terms,
        min_common=job.min_common,
        peer_rows=config.limits.peer_rows,
        aligned=job.aligned,
        window=2 * capacity + 2,  # one at work and one on its way for each worker, and a margin
        patience=config.patience,
        greeting_patience=config.greeting_patience,
    )
