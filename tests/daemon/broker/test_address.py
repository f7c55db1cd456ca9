import pytest
import trustme

from tests.support.brokered import config
from twinless.daemon.broker.address import control_address, shared_address
from twinless.daemon.broker.probe import probe_broker
from twinless.protocol.errors import InputError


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


async def test_tls_works_and_each_way_to_get_it_wrong_is_named(rabbit, foreign_ca):
    url, files = rabbit.url(rabbit.new_vhost(), tls=True), rabbit.tls_files
    plain_port = url.replace(f":{rabbit.tls_port}", f":{rabbit.port}")
    assert await probe_broker(config("bank", url, "shop", tls=files)) == []
    for broker, tls, cause in [
        (url, files | {"ca": foreign_ca}, "cannot be trusted"),
        (url, {}, "cannot be trusted"),
        (url.replace("localhost", "127.0.0.1"), files, "mismatch"),
        (url, {"ca": files["ca"]}, "set tls.cert"),
        (plain_port, files, "its TLS port"),
        (url.replace("amqps", "amqp"), {}, "write amqps://"),
    ]:
        (problem,) = await probe_broker(config("bank", broker, "shop", tls=tls))
        assert cause in problem
    rabbit.forget()
