"""What this party has agreed to: a job's terms, and the brief that binds a run to them."""

from twinless.daemon.report import Report
from twinless.daemon.settings.config import Config, Job
from twinless.protocol.engine.effects import RunParams
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.parties import Parties
from twinless.protocol.wire.terms import EVERYTHING, Bag, Terms, bag_label, compare


def terms_of(job: Job) -> Terms:
    if job.match == "unordered":
        bags = [Bag(label=EVERYTHING, cleaning=job.bag_cleaning(None))]
    else:
        bags = [
            Bag(label=bag_label(name), cleaning=job.bag_cleaning(name))
            for name in sorted(job.shared_bags)
        ]
    return Terms.model_validate(
        {
            "parties": tuple(sorted(job.parties)),
            "match": job.match,
            "method": f"classic {job.group}" if job.method == "classic" else job.method,
            "align": job.align,
            "bags": tuple(bags),
        }
    )


def consent(config: Config, peer: str, name: str, terms: Terms) -> Job:
    """The job `name`, if this party has agreed to run it with `peer` on `terms`."""
    job = config.jobs.get(name)
    # To an outsider, a job's terms and its very existence are none of its business.
    if job is None or peer not in job.parties:
        raise TwinlessError(
            f'{peer} asked for the job "{name}", which is not set here with it among the parties. '
            "Add it if you agree.",
            Reason.UNKNOWN_JOB,
        )
    compare(terms_of(job), terms, peer)
    return job


def params_for(config: Config, report: Report, capacity: int) -> RunParams:
    job = config.jobs[report.job]
    terms = terms_of(job)
    lone = [name for name, columns in job.bags.items() if len(columns) == 1]
    return RunParams(
        run=report.run,
        job=report.job,
        parties=Parties(config.name, report.leader, terms.parties),
        terms=terms,
        dry_run=report.dry_run,
        lone_bags=tuple(lone) if job.match == "ordered" else (),
        max_removed=job.max_removed,
        max_peer_rows=config.limits.peer_rows,
        window=2 * capacity + 2,  # one at work and one on its way for each worker, and a margin
        patience=config.patience,
        greeting_patience=config.greeting_patience,
    )
