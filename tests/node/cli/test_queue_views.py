import json
import threading
from datetime import timedelta

import pytest

from dcenode.node.cli.queue_choice import STATES
from dcenode.node.config.location import quick_location
from dcenode.node.config.settings import load_settings
from dcenode.node.store import admin, errands, processes, schema
from dcenode.node.store.audit import Follower


def test_the_filters_of_list(site):
    site.job("done", days_ago=40, patient_id="same")
    site.job("sending", sender="MR2@10.0.0.2", patient_id="same")
    site.job("failed", accession="1")
    site.job("waiting", sender="mr1@10.0.0.1")
    for filters, ids in {
        "": [1, 2, 3, 4],
        "--state done": [1],
        "--state sending --state failed": [2, 3],
        "--since 30d": [2, 3, 4],
        "--until 30d": [1],
        "--until 2001-02-03T04:05+01:00": [],
        "--patient same": [1, 2],
        "--patient same --since 1h": [2],
        "--accession 1": [3],
        "--study 1.2.4": [4],
        "1 1.2.4": [1, 4],
        "--sender MR1": [1, 3],
        "--sender MR2@10.0.0.2": [2],
        "--sender MR": [],
        "--sender %": [],
        "--destination PACS": [1, 2],
        "--limit 1 --patient same": [2],
    }.items():
        assert site.ids(*filters.split()) == ids, filters
    table = site.queue("list", "--limit", 3)
    assert "Not yet sent to PACS@127.0.0.1:104: cannot connect" in table.stdout.splitlines()[1]
    assert "newest 3" in table.stdout and table.stderr == "No node is running.\n"


@pytest.mark.parametrize(
    "arguments", [("--patient", ""), ("--since", "soon"), ("--since", "9" * 30 + "d"), ("\udcff",)]
)
def test_a_bad_filter_is_a_usage_error(sqlite_site, arguments):
    assert "Invalid value" in sqlite_site.queue("cancel", *arguments, status=2).stderr


def test_the_states_on_offer_are_those_of_the_schema():
    assert set(STATES) == set(schema.State)


def test_an_accession_number_is_never_taken_for_an_id(site):
    site.job(accession="2", patient_id="same")
    site.job(accession="001", patient_id="same")
    assert site.json("show", "--accession", 2)["id"] == 1
    assert site.json("show", 2)["id"] == 2
    assert "write --accession" in site.queue("show", "001", status=1)
    assert "No job fits" in site.queue("show", "--accession", 1, status=1)
    refusal = site.queue("show", "--patient", "same", status=1)
    assert "job 1 (done, study 1.2.1); job 2" in refusal


def test_show_has_the_series_the_errands_and_what_is_missing(site):
    job_id = site.job("waiting", reason="The ROI's images have not come.")
    pull = errands.Errand(job_id, "pull", due_at=site.database.clock(), problem="no answer")
    site.add(schema.errands, **vars(pull))
    page = " ".join(site.queue("show", job_id).stdout.split())
    assert "7 dynamic T1 1 image" in page and "Pull no answer; next try" in page
    assert "Reason The ROI's images have not come." in page


def test_show_folds_a_run_of_equal_events(sqlite_site):
    job_id = sqlite_site.job("done")
    with sqlite_site.database.write() as transaction:
        for _ in range(800):
            transaction.record(job_id, "received", "1 object from PACS@10.1.2.3", "PACS@10.1.2.3")
    page = sqlite_site.queue("show", job_id).stdout
    assert page.count("1 object from PACS@10.1.2.3") == 1 and "800 times" in page


def test_stats(site):
    assert "waiting    0" in site.queue("stats").stdout
    site.job("done")
    site.job("sending", days_ago=2)
    site.job("waiting", days_ago=3, due_at=site.database.clock() - timedelta(hours=1))
    site.job("waiting", days_ago=1, due_at=site.database.clock() + timedelta(hours=1))
    processes.show_life(site.database, processes.Process(["receive"]), timedelta(hours=1))
    processes.show_life(site.database, processes.Process(["work"]), timedelta(hours=-1))
    site.queue("pause", "deliver")

    stats = site.json("stats")
    assert {state: count for state, count in stats["states"].items() if count} == {
        "waiting": 2,
        "sending": 1,
        "done": 1,
    }
    assert stats["oldest_waiting"] == {"id": 3, "waited_s": pytest.approx(3 * 86400, abs=600)}
    assert stats["due"] == {"jobs": 1, "waited_s": pytest.approx(3600, abs=600)}
    (box,) = stats["outbox"]
    assert (box["objects"], box["waited_s"]) == (2, pytest.approx(2 * 86400, abs=600))
    times = {until: (one["studies"], one["median_s"]) for until, one in stats["turnaround"].items()}
    assert times == {"reported": (2, 2), "sent": (1, 3)}
    page = site.queue("stats")
    assert "2.0 days  cannot connect" in page.stdout
    assert "role work or deliver" in page.stderr and "Paused: deliver" in page.stderr


def test_the_audit_trail_names_the_person_behind_sudo(site):
    site.job("failed", patient_id="secret")
    site.job("done", days_ago=5)
    site.queue("retry", "--patient", "secret", env={"SUDO_USER": "ada"})
    site.queue("pause", "work", env={"SUDO_USER": "adam"})

    def kinds(*filters):
        return [event["kind"] for event in site.json("audit", *filters)["events"]]

    assert kinds() == ["sent", "retried", "paused"]
    assert kinds("--actor", "ada") == kinds(1) == kinds("--accession", "A1") == ["retried"]
    assert kinds("--until", "1d") == kinds("--kind", "sent") == ["sent"]
    assert kinds("--since", "1d", "--limit", 1) == ["paused"]
    table = site.queue("audit").stdout
    assert "ada@" in table and " as " in table and "secret" not in table
    assert "No job has" in site.queue("audit", 9, status=1)


def test_watch_waits_for_a_state(site):
    site.job("done")
    site.job("failed")
    (line,) = site.queue("watch", 1, "--wait-for", "done", "--json").stdout.splitlines()
    assert json.loads(line)["state"] == "done"
    assert "job 2 failed" in site.queue("watch", 2, "--wait-for", "done", status=4).stdout
    site.queue("watch", 1, "1.2.9", "--wait-for", "done", "--timeout", 0, status=3)
    site.queue("watch", "--wait-for", "done", status=2)

    arrival = threading.Timer(0.2, site.job, ["waiting"])
    arrival.start()
    lines = site.queue("watch", "--accession", "A3", "--wait-for", "waiting", "--timeout", 120)
    arrival.join()
    assert "job 3 waiting" in lines.stdout


def test_a_change_to_an_old_job_is_followed(site):
    site.job("sending", days_ago=9)
    site.job("failed", days_ago=9)
    follower = Follower(site.database)
    assert follower.changed() == []
    admin.retry_job(site.database, "1")
    assert [job["id"] for job in follower.changed()] == [1]
    assert follower.changed() == []
    site.job("waiting")
    assert [job["id"] for job in follower.changed()] == [3]


def test_a_terminal_gets_a_table_and_no_markup(sqlite_site, at_a_terminal):
    sqlite_site.job("waiting", accession="[red]\x1b[2J")
    screen = sqlite_site.queue("watch", "--timeout", 0).stdout
    assert "ACCESSION" in screen and "[red] [2J" in screen and "No node is running" in screen


@pytest.mark.parametrize("text", ["", 'data = "~/d"', 'data = "d"\ndatabase = "postgres://file"'])
@pytest.mark.parametrize("source", ["file", "variables", "options"])
def test_the_quick_way_finds_the_queue_that_the_settings_name(tmp_path, monkeypatch, text, source):
    config = tmp_path / "node.toml"
    config.write_text(text)
    given = dict.fromkeys(("data", "database"))
    if source != "file":
        monkeypatch.setenv("DCENODE_DATA", "variable")
        monkeypatch.setenv("DCENODE_DATABASE", "postgresql://variable")
    if source == "options":
        given = {"data": tmp_path, "database": "postgresql://option"}
    settings = load_settings(config, **given)
    assert quick_location(config, **given) == (settings.data, settings.database_url)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("dat = 'data'", "no setting named dat"), ("data = 1", "Bad setting data"), ("[", "TOML")],
)
def test_a_bad_config_is_named(sqlite_site, text, cause):
    sqlite_site.config.write_text(text)
    assert cause in sqlite_site.queue("list", status=1)
