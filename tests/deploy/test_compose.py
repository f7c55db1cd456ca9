"""The Compose network: what the file declares, and its own commands as local processes."""

import json
import re
import stat

import pika
import pytest

from tests.deploy.compose import COMPOSE, SERVICES, Project, mounts, stage
from tests.support import oracle
from tests.support.network import until
from twinless.daemon.local.sandbox import COLUMNS, Sample, prepare

PARTIES = list(COLUMNS)


def test_each_party_mounts_only_its_own_volume():
    for party in PARTIES:
        assert mounts(party) == {party: SERVICES[party]["working_dir"]}
    assert not mounts("broker").keys() & set(PARTIES)
    assert SERVICES["prepare"]["network_mode"] == "none"
    assert all(entry.endswith(":ro") for entry in SERVICES["verify"]["volumes"])


def test_nothing_is_published_and_nobody_is_root():
    assert COMPOSE["networks"] == {"default": {"internal": True}}
    for name, service in SERVICES.items():
        assert "ports" not in service
        user = service.get("user") or re.search(r"^USER (\w+)", stage(name), re.M)[1]
        assert user not in ("0", "root")


def test_the_image_gives_every_volume_to_its_user():
    owned = re.search(r"install -d -o twinless -g twinless (.*)", stage("prepare"))[1].split()
    for service in SERVICES.keys() - {"broker"}:
        assert set(mounts(service).values()) <= set(owned)


def test_the_known_answer_is_the_oracles(tmp_path):
    prepare(tmp_path)
    tables = {party: oracle.read_table(tmp_path / party / "customers.csv") for party in PARTIES}
    duplicates = Sample().duplicates()
    assert duplicates == oracle.removals(tables, "ordered").keys()
    assert len(duplicates) > 200


def test_preparing_again_replaces_a_lost_volume(tmp_path):
    before = prepare(tmp_path)
    for path in (tmp_path / "shop").iterdir():
        path.unlink()
    after = prepare(tmp_path)
    assert [party for party in PARTIES if after[party] != before[party]] == ["shop"]
    assert after["shop"] in (tmp_path / "bank/twinless.toml").read_text()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compose"))
    try:
        project.up()
        yield project
    finally:
        project.down()


def files_of(project, volume):
    return {path.name: path for path in project.volume(volume).iterdir() if path.is_file()}


@pytest.mark.slow
def test_a_secret_is_only_in_its_owners_volume(project):
    for party in PARTIES:
        own = files_of(project, party)
        assert {stat.S_IMODE(path.stat().st_mode) for path in own.values()} == {0o600}
        secrets = [own[name].read_text().strip() for name in (f"{party}.key", "broker.password")]
        for volume in COMPOSE["volumes"].keys() - {party}:
            for path in files_of(project, volume).values():
                assert not any(secret in path.read_text() for secret in secrets)


@pytest.mark.slow
def test_another_user_may_read_the_definitions(project):
    folder = project.volume("definitions")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o755
    assert stat.S_IMODE((folder / "definitions.json").stat().st_mode) == 0o644


@pytest.mark.slow
def test_the_broker_has_no_guest(project):
    login = pytest.raises(pika.exceptions.ProbableAuthenticationError)
    with login, project.broker.channel("/", "guest", "guest"):
        pass


@pytest.mark.slow
def test_a_second_start_keeps_everything_and_the_result_is_right(project):
    def everything():
        return {path: path.read_text() for p in PARTIES for path in files_of(project, p).values()}

    before = everything()
    assert project.run("prepare").returncode == 0
    assert everything() == before

    done = project.run("verify")
    assert done.returncode == 0, done.stderr
    removed = len(Sample().duplicates())
    assert done.stdout.endswith(f"every party removed exactly the {removed} known duplicates.\n")
    assert f"planned {removed} removals, and waits for clinic" in done.stderr
    report, plan = json.loads(project.run("clinic", "status", "--json").stdout)
    assert (plan["summary"]["removed"], len(plan["approvals"])) == (0, 1)
    assert (report["leader"], report["summary"]["removed"]) == ("bank", removed)


@pytest.mark.slow
def test_a_result_with_one_wrong_row_fails(project):
    table = project.volume("clinic") / "customers.csv"
    text = table.read_text()
    twin = min(Sample().duplicates())
    table.write_text(text.replace(f"{twin},", f"{twin},changed "))
    done = project.run("verify")
    table.write_text(text)
    assert (done.returncode, done.stdout) == (1, "")
    assert "known answer" in done.stderr


@pytest.mark.slow
def test_health_fails_without_the_broker_and_without_the_daemon(project):
    project.broker.kill()
    until(lambda: "the broker at" in project.health("shop").stderr)
    project.daemons["shop"].terminate()
    assert project.daemons["shop"].wait(30) == 0
    done = project.health("shop")
    assert (done.returncode, "does not answer" in done.stderr) == (1, True)
