import re

import pytest
import sqlalchemy as sa
from yarl import URL

from tests.support.manual import DOCS, examples
from twinless.daemon.settings.config import Config, Job
from twinless.daemon.settings.loading import find_job, load_config, load_key
from twinless.protocol.crypto.identity import SecretKey
from twinless.protocol.errors import InputError

BANK, SHOP = SecretKey(b"b" * 32), SecretKey(b"s" * 32)
PASSWORD = "s3cr3t/@:#?% é"
TEXT = f"""
name = "bank"
key = "bank.key"
broker = "amqps://bank:s3cr3t@mq.example.org/federation"
#top
[peers]
shop = "{SHOP.public}"
#peers
[jobs.customers]
parties = ["bank", "shop"]
match = "ordered"
source = "customers.csv"
id = "id"
#job
"""


@pytest.fixture
def load(tmp_path):
    def load(old="", new="", **options):
        assert old in TEXT
        (tmp_path / "twinless.toml").write_text(TEXT.replace(old, new))
        return load_config(tmp_path / "twinless.toml", **options)

    (tmp_path / "bank.key").touch(0o600)
    (tmp_path / "bank.key").write_text(BANK.reveal() + "\n")
    return load


def test_paths_are_relative_to_the_file(load, tmp_path):
    config = load("#top", 'tls.ca = "ca.pem"\ncluster_tls.ca = "/etc/ca.pem"')
    job = config.jobs["customers"]
    paths = [config.key, config.state, config.tls.ca, job.path, job.output]
    assert paths == [tmp_path / n for n in ("bank.key", "state", "ca.pem", "customers.csv", "out")]
    assert str(config.cluster_tls.ca) == "/etc/ca.pem"
    assert load_key(config) == BANK


@pytest.mark.parametrize("path", ["data/a.db", "/var/a.db"])
def test_a_sqlite_path_is_relative_to_the_file(tmp_path, path):
    folder = tmp_path / "100%41 sure?"
    folder.mkdir()
    text = TEXT.replace('"customers.csv"', f'"sqlite:///{path}"\ntable = "t"')
    (folder / "t.toml").write_text(text, encoding="utf-8-sig")
    source = load_config(folder / "t.toml").jobs["customers"].source
    assert sa.make_url(source).database == str(folder / path)


def test_variables_are_quoted_inside_urls_only(load, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    monkeypatch.setenv("HOST", "mq:5000")
    monkeypatch.setenv("WHOLE", "amqp://a:b@c/d")
    url = URL(load("s3cr3t@mq.example.org", "${SECRET}@${HOST}").broker.get_secret_value())
    assert (url.password, url.host, url.port) == (PASSWORD, "mq", 5000)
    whole = load("#top", 'control_broker = "${WHOLE}"').control_broker
    assert whole.get_secret_value() == "amqp://a:b@c/d"
    job = load("#job", 'columns = ["${HOST}", "$${HOST}", "$5"]').jobs["customers"]
    assert job.columns == ("mq:5000", "${HOST}", "$5")


def test_a_variable_is_needed_only_by_those_who_use_it(load):
    broker, source = ("s3cr3t", "${UNSET_ONE}"), ("customers.csv", "${UNSET_TWO}")
    with pytest.raises(InputError, match=r"broker: .* UNSET_ONE is not set"):
        load(*broker, needs=["control"])
    with pytest.raises(InputError, match=r"jobs\.customers\.source: .* UNSET_TWO is not set"):
        load(*source)
    assert load(*broker, needs=["sources"])
    assert load(*source, needs=["peers", "control"])
    assert load(*source, job="another")
    assert load("broker = ", 'broker = "${UNSET_ONE}"\ncontrol_broker = ', needs=["control"])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("broker =", "borker =", "borker: unknown setting; did you mean broker?"),
        ("match =", "mach =", "jobs.customers.mach: unknown setting; did you mean match?"),
        ("#top", "limits.run = 1", "limits.run: unknown setting; did you mean runs?"),
        ("#job", "workers = 2", "move it to the top of the file"),
        ("#peers", "workers = 2", "peers.workers: this is no peer; move it to the top"),
        ("#peers", 'control_broker = "amqp://a:s3cr3t@b"', "this is no peer; move it to the top"),
        ("[peers]", "", "shop: unknown setting; a peer's key belongs in the section [peers]"),
        ("#job", "[peers]", "may stand only once"),
        ("#top", 'name = "mill"', "may stand only once"),
        ("#top", 'match = "ordered"', "move it into a [jobs.NAME]"),
        ('match = "ordered"', "", 'jobs.customers.match: not set; choose "ordered"'),
        ('"ordered"', '"s3cr3t"', "should be 'ordered' or 'unordered'"),
        ("#job", 'keep = { most = "x" }', 'jobs.customers.keep: should be "first"'),
        ("#job", 'clean.name = "lower"', 'jobs.customers.clean.name: should be "text"'),
        ("#job", 'columns = "name"', "columns: should be a list"),
        ("#job", "max_removed = 10", "max_removed: should be less than or equal to 1"),
        (
            "#job",
            'bags.b = ["x", "y"]\nclean.x = "case"',
            "jobs.customers: the columns of `bags.b`",
        ),
        (
            'match = "ordered"',
            'match = "ordered"\nbags.phones = ["mobile"]',
            'write `shared_bags.phones = { columns = ["mobile"], with = ["shop"] }`',
        ),
        ('id = "id"', "id = 1", "id: should be a column's name"),
        ('name = "bank"', 'name = "my bank"', "name: a name should be"),
        ("jobs.customers", 'jobs."a/b"', "jobs.a/b: a name should be"),
        ('"bank", "shop"', '"bank"', "parties: should have at least 2"),
        ('"bank", "shop"', '"bank", "shop", "shop"', "shop is listed twice"),
        ('"bank", "shop"', '"bank", "mill"', "mill is not pinned"),
        ('"bank", "shop"', '"mill", "shop"', "this party is not among them"),
        ("#peers", f'mill = "{SHOP.public}"', "peers.mill: shop has the same key"),
        ("#peers", 'mill = "twinless1abc"', "peers.mill: not a public key"),
        ("#peers", f'mill = "{SHOP.reveal()}"', "peers.mill: this is a secret key"),
        ("amqps://", "https://", "broker: not a broker's URL"),
        ("s3cr3t", "s3cr3t/1", "broker: not a broker's URL"),
        ('federation"', "federation", "not valid TOML"),
        ("#top", 'monitor = "localhost"', "monitor: not an address"),
        ("#top", 'tls.key = "a.key"', "set tls.cert too"),
        ("#top", "patience = nan", "patience: should be"),
        ("#top", "version = 2", "version: should be 1"),
    ],
)
def test_a_fault_is_named_in_one_line_without_any_secret(load, old, new, complaint):
    with pytest.raises(InputError) as caught:
        load(old, new)
    text = str(caught.value)
    assert complaint in text
    assert not re.search("\n|s3cr3t|SECRET-KEY", text)


def test_a_missing_file_points_to_init(tmp_path):
    with pytest.raises(InputError, match="twinless init"):
        load_config(tmp_path / "none.toml")


def test_a_bare_port_and_a_shared_list_of_peers_are_welcome(load):
    assert load("#top", "monitor = 9464").monitor == "9464"
    assert list(load("#peers", f'bank = "{BANK.public}"').peers) == ["shop"]


def test_an_unknown_job_gets_a_suggestion(load):
    with pytest.raises(InputError, match="did you mean customers"):
        find_job(load(), "customer")


@pytest.mark.parametrize("mode", [0o644, 0o640, 0o602])
def test_a_key_that_others_can_reach_is_refused(load, mode):
    config = load()
    config.key.chmod(mode)
    with pytest.raises(InputError, match="chmod 600"):
        load_key(config)


def test_a_wrong_key_file_is_refused(load):
    with pytest.raises(InputError, match="own public key"):
        load_key(load("#peers", f'mill = "{BANK.public}"'))
    with pytest.raises(InputError, match="cannot read the key"):
        load_key(load("bank.key", "none.key"))
    with pytest.raises(InputError, match="not a secret key"):
        load_key(load("bank.key", "twinless.toml"))


def test_the_examples_in_the_manual_load(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    (tmp_path / "t.toml").write_text("".join(examples("configuration.md", "toml")))
    jobs = load_config(tmp_path / "t.toml").jobs
    assert list(jobs) == ["customers", "patients"]
    assert sa.make_url(jobs["patients"].source).password == PASSWORD


def test_the_manual_has_every_setting():
    listed = re.findall(r"^\| `(\w+)` \|", (DOCS / "configuration.md").read_text(), re.MULTILINE)
    assert {*Config.model_fields, *Job.model_fields} <= set(listed)
