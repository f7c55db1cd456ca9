import asyncio
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.brokered import config
from twinless.daemon.broker.address import control_address, shared_address
from twinless.daemon.broker.connection import Connection
from twinless.daemon.broker.probe import probe_broker
from twinless.protocol.errors import InputError, TwinlessError


@pytest.fixture
def foreign_ca(tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


@pytest.mark.parametrize(
    ("url", "tls", "cause"),
    [
        ("http://bank:s3cret@localhost/", {}, "not a broker's URL"),
        ("amqp://bank:s3cret/x@localhost/", {}, "not a broker's URL"),
        ("amqp://bank:12/s3cret@localhost/", {}, "not a broker's URL"),
        ("amqps://bank:s3cret@localhost/?no_verify_ssl=1", {}, "always verified"),
        ("amqp://bank:s3cret@localhost/", {"ca": "ca.pem"}, "not encrypted"),
        ("amqps://bank:s3cret@localhost/", {"ca": "missing.pem"}, "cannot load tls.ca"),
        ("amqps://bank:s3cret@localhost/", {"cert": __file__}, "cannot load tls.cert"),
    ],
)
def test_settings_that_cannot_work_or_would_mislead_are_refused(url, tls, cause):
    with pytest.raises(InputError, match=cause) as raised:
        shared_address(config("bank", url, tls=tls))
    assert "s3cret" not in str(raised.value)


def test_beside_tls_only_a_broker_on_this_machine_may_be_plain(foreign_ca):
    def control(url):
        tls = {"ca": foreign_ca}
        return control_address(config("bank", "amqps://mq.example", control_broker=url, tls=tls))

    assert control("amqp://localhost").context is None
    with pytest.raises(InputError, match="not encrypted"):
        control("amqp://mq.bank.example")


@pytest.mark.slow
async def test_tls_works_and_each_way_to_get_it_wrong_is_named(rabbit, foreign_ca):
    url, files = rabbit.url(rabbit.new_vhost(), tls=True), rabbit.tls_files
    plain_port = url.replace(f":{rabbit.tls_port}", f":{rabbit.port}")
    assert await probe_broker(config("bank", url, "shop", tls=files)) == []
    for broker, tls, cause in [
        (url, files | {"ca": foreign_ca}, "Set tls.ca"),
        (url, {}, "cannot be trusted"),
        (
            url.replace("localhost", "127.0.0.1"),
            files,
            "mismatch, certificate is not valid for '127.0.0.1'. Use the host name",
        ),
        (url, {"ca": files["ca"]}, "set tls.cert"),
        (plain_port, files, "its TLS port"),
        (url.replace("amqps", "amqp"), {}, "write amqps://"),
    ]:
        (problem,) = await probe_broker(config("bank", broker, "shop", tls=tls))
        assert cause in problem
    rabbit.forget()


def bare_certificates(folder, days):
    """An authority without key usage and a certificate for localhost, as old recipes make them."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    extensions = {
        "ca": x509.BasicConstraints(ca=True, path_length=None),
        "server": x509.SubjectAlternativeName([x509.DNSName("localhost")]),
    }
    for name, extension in extensions.items():
        names = [x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name)]
        times = now - timedelta(days=9), now + timedelta(days=days)
        builder = x509.CertificateBuilder(*names, key.public_key(), len(name), *times)
        signed = builder.add_extension(extension, True).sign(key, hashes.SHA256())
        (folder / f"{name}.pem").write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "server.key").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))


@pytest.mark.parametrize(
    ("days", "strict", "remedy"), [(1, True, "RFC 5280"), (-1, False, "renew the certificate")]
)
async def test_a_faulty_certificate_is_not_blamed_on_tls_ca(tmp_path, days, strict, remedy):
    bare_certificates(tmp_path, days)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    listening = asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", ssl=context)
    async with await listening as server:
        url = f"amqps://localhost:{server.sockets[0].getsockname()[1]}"
        address = shared_address(config("bank", url, tls={"ca": tmp_path / "ca.pem"}))
        # Python sets this flag from 3.13 on.
        address.context.verify_flags = ssl.VERIFY_X509_STRICT if strict else ssl.VERIFY_DEFAULT
        with pytest.raises(TwinlessError, match=remedy) as raised:
            await Connection(address, "test").__aenter__()
    assert "tls.ca" not in str(raised.value)
