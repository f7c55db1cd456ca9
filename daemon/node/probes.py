"""Asks the peers whether they are up and agree on each job, and answers when they ask."""

import asyncio
from collections.abc import Callable
from typing import Literal

from twinless.daemon.control.messages import PeerFinding
from twinless.daemon.report import new_run_id
from twinless.daemon.runs.terms import agreed_job, terms_of
from twinless.daemon.settings.config import Config
from twinless.protocol.crypto.keys import Keyring
from twinless.protocol.engine.script import TICK
from twinless.protocol.errors import Reason, TwinlessError
from twinless.protocol.run import aborts
from twinless.protocol.run.inbound import InboundFrame
from twinless.protocol.wire.control import Mismatch, Probe, Verdict, encrypt_control
from twinless.protocol.wire.frames import WIRE_VERSION
from twinless.protocol.wire.terms import differs

_PATIENCE = 4


class Prober:
    def __init__(
        self, config: Config, keyring: Keyring, send: Callable[[str, bytes], None]
    ) -> None:
        self._config, self._keyring, self._send = config, keyring, send
        #: By peer and the probe's ID, which takes a run's place in the frame.
        self._open: dict[tuple[str, str], asyncio.Future[Verdict | Mismatch]] = {}

    def take(self, inbound: InboundFrame) -> bool:
        """Deal with `inbound` if it belongs to a probe, ours or theirs."""
        peer, nonce, control = inbound.peer, inbound.header.run, inbound.control
        if isinstance(control, Probe):
            self._send(
                peer, encrypt_control(self._keyring, peer, nonce, 0, self._judge(peer, control))
            )
            return True
        answer = self._open.get((peer, nonce))
        if answer and not answer.done() and isinstance(control, Verdict | Mismatch):
            answer.set_result(control)
        return answer is not None or isinstance(control, Verdict)

    async def ask_all(self) -> list[PeerFinding]:
        questions = []
        for peer in self._config.peers:
            shared = [name for name, job in self._config.jobs.items() if peer in job.parties]
            questions += [self._ask(peer, name) for name in shared] or [self._ask(peer, None)]
        return list(await asyncio.gather(*questions))

    def _judge(self, peer: str, probe: Probe) -> Verdict:
        try:
            if probe.job is not None and probe.terms is not None:
                agreed_job(self._config, peer, probe.job, probe.terms)
        except TwinlessError as error:
            return Verdict(objection=aborts.to_abort(error, self._config.name))
        return Verdict(objection=None)

    async def _ask(self, peer: str, job: str | None) -> PeerFinding:
        try:
            if job:
                self._config.require_unchanged(job)
        except TwinlessError as stale:
            return PeerFinding(peer=peer, job=job, verdict="terms", text=str(stale))
        probe = Probe(
            job=job, terms=terms_of(self._config.name, self._config.jobs[job]) if job else None
        )
        verdict: Literal["down", "wrong_key", "unknown_job", "terms"]
        match await self._answer_to(peer, probe):
            case None:
                verdict = "down"
                error = TwinlessError(
                    f"{peer} does not answer. Have it start its daemon on this broker, with "
                    f"{self._config.name} under [peers]."
                )
            case Mismatch(what="key"):
                verdict, error = "wrong_key", aborts.absent(peer, _PATIENCE, wrong_key=True)
            case Mismatch(version=version):
                verdict = "terms"
                error = differs(peer, "wire version", str(WIRE_VERSION), str(version))
            case Verdict(objection=objection) if objection and probe.terms:
                verdict = "terms" if objection.reason is Reason.TERMS else "unknown_job"
                error = aborts.from_abort(objection, probe.terms)
            case _:
                return PeerFinding(peer=peer, job=job, verdict="ok")
        return PeerFinding(peer=peer, job=job, verdict=verdict, text=str(error))

    async def _answer_to(self, peer: str, probe: Probe) -> Verdict | Mismatch | None:
        nonce = new_run_id()
        answer: asyncio.Future[Verdict | Mismatch] = asyncio.Future()
        self._open[peer, nonce] = answer
        try:
            for _ in range(int(_PATIENCE / TICK)):
                self._send(peer, encrypt_control(self._keyring, peer, nonce, 0, probe))
                await asyncio.wait([answer], timeout=TICK)
                if answer.done():
                    return answer.result()
        finally:
            del self._open[peer, nonce]
        return None
