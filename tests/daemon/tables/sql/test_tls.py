"""MySQL's TLS options. Those of PostgreSQL go to libpq as they are."""

from contextlib import closing

import pytest
import trustme

from tests.support.databases import execute, mariadb_server
from twinless.daemon.tables.sql.connect import connect
from twinless.protocol.errors import InputError

pytestmark = pytest.mark.slow


def test_the_certificate_and_the_host_name_are_checked_as_asked(tmp_path):
    ours, other = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(tmp_path / "ours")
    other.cert_pem.write_to_path(tmp_path / "other")
    ours.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "key")
    strict = "ssl_verify_cert=true&ssl_verify_identity=true"
    files = {"cert": "key", "key": "key", "ca": "ours"}
    with mariadb_server(*(f"--ssl-{name}={tmp_path / it}" for name, it in files.items())) as url:

        def cipher(host, options):
            source = f"{url.replace('127.0.0.1', host)}?{options}".replace("CA/", f"{tmp_path}/")
            with closing(connect(source, "db")) as database:
                return database.ask("SHOW STATUS LIKE 'Ssl_cipher'")[0][1]

        assert cipher("localhost", f"ssl_ca=CA/ours&{strict}")
        assert cipher("127.0.0.1", "ssl_ca=CA/ours&ssl_verify_cert=true&ssl_verify_identity=false")
        assert cipher("127.0.0.1", "ssl_verify_cert=false")
        assert not cipher("127.0.0.1", "ssl_disabled=true")
        for host, options, cause in [
            ("127.0.0.1", f"ssl_ca=CA/ours&{strict}", "mismatch"),
            ("127.0.0.1", "ssl_ca=CA/ours", "mismatch"),
            ("localhost", f"ssl_ca=CA/other&{strict}", "CERTIFICATE_VERIFY_FAILED"),
            ("localhost", strict, "CERTIFICATE_VERIFY_FAILED"),
            ("localhost", "ssl_mode=VERIFY_CA", "no option ssl_mode"),
        ]:
            with pytest.raises(InputError, match=cause):
                cipher(host, options)

        execute(url, "ALTER USER CURRENT_USER REQUIRE X509")
        assert cipher("localhost", "ssl_ca=CA/ours&ssl_cert=CA/key&ssl_key=CA/key")
        with pytest.raises(InputError, match="Access denied"):
            cipher("localhost", "ssl_ca=CA/ours")


def test_a_server_without_tls_is_refused_when_tls_is_asked_for(mariadb):
    with pytest.raises(InputError, match="SSL"):
        connect(f"{mariadb}?ssl_verify_cert=true", "db")
