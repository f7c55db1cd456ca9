"""Each check runs on real messages, and then on a weakened variant that it must catch."""

import pytest
from gmpy2 import legendre, mpz

from tests.support.alignment import id_sets_of, numbered, run, sent
from twinless.protocol.crypto.curve import FIELD, MONTGOMERY_A
from twinless.protocol.crypto.hashing import derive, split
from twinless.protocol.psi import okvs, oprf, private
from twinless.protocol.psi.private import BlindedIds, EvaluatedIds, IdStore

# Each follower shares 100 IDs with the leader that the other lacks; all three share 100.
TABLES = {"a": numbered(400), "b": numbered(200), "c": numbered(100, 300)}


def points_of(transcript):
    messages = sent(transcript, BlindedIds) + sent(transcript, EvaluatedIds)
    return [point for message in messages for point in split(message.points, 32)]


def each_store_alone_looks_random(monkeypatch):
    """Decode each store as it was sent, with all that the leader knows."""
    decoded, residues = {}, okvs.residues

    def spy(cells, entries):
        return decoded.setdefault(cells, residues(cells, entries))

    monkeypatch.setattr(okvs, "residues", spy)
    results, transcript = run(id_sets_of(TABLES))
    assert results["a"] == 100
    views = [decoded[message.cells] for message in sent(transcript, IdStore)]
    assert [len(view) for view in views] == [400 * 16] * 2
    return all(
        len(set(split(view, 16))) == 400
        and abs(int.from_bytes(view).bit_count() / (8 * len(view)) - 0.5) < 0.02  # 9 σ
        for view in views
    )


def test_one_store_decoded_alone_looks_random(monkeypatch):
    assert each_store_alone_looks_random(monkeypatch)


def test_without_shares_of_zero_it_does_not(monkeypatch):
    encode = okvs.encode
    monkeypatch.setattr(okvs, "encode", lambda entries, masks: encode(entries, []))
    assert not each_store_alone_looks_random(monkeypatch)


def shares_of_zero_are_fresh(monkeypatch):
    """Were they not, a follower in league with the leader could compute them for any ID."""
    shares, encode = [], okvs.encode

    def spy(entries, masks):
        shares.append({share for mask in masks for piece in mask for share in split(piece, 16)})
        return encode(entries, masks)

    monkeypatch.setattr(okvs, "encode", spy)
    for _ in range(2):
        run(id_sets_of(TABLES))
    assert [len(shares[0] & shares[1]), len(shares)] == [100, 4]
    return (shares[0] | shares[1]).isdisjoint(shares[2] | shares[3])


def test_shares_of_zero_are_fresh(monkeypatch):
    assert shares_of_zero_are_fresh(monkeypatch)


def test_with_public_keys_between_followers_they_are_not(monkeypatch):
    for name in ("_serve", "_send_store"):
        monkeypatch.setattr(
            private._Side, name, with_public_pair_keys(getattr(private._Side, name))
        )
    assert not shares_of_zero_are_fresh(monkeypatch)


def with_public_pair_keys(method):
    def weak(side, *args):
        keys = args[0] if len(args) == 1 else dict([args])
        keys = {peer: key if peer == "a" else mpz(12345) for peer, key in keys.items()}
        return method(side, keys) if len(args) == 1 else method(side, *keys.popitem())

    return weak


def blinded_ids_lie_on_the_curve():
    _, transcript = run(id_sets_of(TABLES))
    p, a = int(FIELD), int(MONTGOMERY_A)
    us = [int.from_bytes(point, "little") for point in points_of(transcript)]
    assert len(us) == 2400
    return all(legendre(u**3 + a * u**2 + u, p) == 1 for u in us)


def test_blinded_ids_lie_on_the_curve():
    assert blinded_ids_lie_on_the_curve()


def test_with_the_raw_hash_as_u_they_do_not(monkeypatch):
    def raw(domain, digests):
        return b"".join(derive("raw", digest, size=31) + b"\0" for digest in digests)

    monkeypatch.setattr(oprf, "hash_to_curve", raw)
    assert not blinded_ids_lie_on_the_curve()


def no_point_repeats():
    """Across peers' answers, shards and epochs. One query goes to several peers, so counts once."""
    id_sets = id_sets_of({"a": numbered(80), "b": numbered(1, 81), "c": numbered(2, 82)})
    points = []
    for _ in range(2):
        _, transcript = run(id_sets)
        queries = {(who, s.index): (who, s) for who, s in transcript if s.kind == "BlindedIds"}
        answers = [(who, s) for who, s in transcript if s.kind == "EvaluatedIds"]
        points += points_of([*queries.values(), *answers])
    return len(set(points)) == len(points)


def test_no_point_repeats(small_shards):
    assert no_point_repeats()


def test_with_a_fixed_scalar_they_do(small_shards, monkeypatch):
    monkeypatch.setattr(private, "random_scalar", lambda: mpz(12345))
    assert not no_point_repeats()


@pytest.mark.parametrize("mode", ["private", "open"])
def test_sizes_show_only_the_counts(mode, small_shards):
    def shape(prefix):
        tables = {party: [prefix + text for text in ids] for party, ids in TABLES.items()}
        _, transcript = run(id_sets_of(tables), mode)
        return sorted((who, s.peer, s.kind, s.index, len(s.body)) for who, s in transcript)

    assert shape("") == shape("other and much longer ")


@pytest.mark.parametrize(("mode", "shown"), [("private", 100), ("open", 300)])
def test_only_common_digests_travel_in_private_mode(mode, shown):
    id_sets = id_sets_of(TABLES)
    wire = b"".join(send.body for _, send in run(id_sets, mode)[1])
    digests = split(id_sets["a"].shard(0, 1, 400), 16)
    assert sum(digest in wire for digest in digests) == shown
