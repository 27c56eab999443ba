"""Tests of alerts to chat services and webhooks.

Mattermost is a fake server on loopback. The requests of the apprise library are recorded and never sent.
"""

import json
import logging
import re
from io import BytesIO

import pytest
import requests
from markdown_it import MarkdownIt

from tests.listeners import servers
from tests.listeners.runs import HOSTILE, finding, many_failures, plugin, settings_of, tell

SLACK = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/hunter2hunter2hunter2"
TEAMS = "workflows://teams.example.com:443/abc123/hunter2hunter2"
PAGERDUTY = "pagerduty://hunter2hunter2@apikey"
MENTION = re.compile(r"@channel|<!here>|<at>")


@pytest.fixture
def mattermost():
    with servers.http_server(api := servers.Mattermost()) as url:
        api.entry = {"type": "mattermost", "host": url, "token": servers.TOKEN, "to": "#data"}
        yield api


@pytest.fixture
def posted(monkeypatch):
    """Give a list of the JSON bodies that apprise tries to post.

    Nothing is sent, as its services are on the internet.
    """
    bodies = []

    def send(_, request, **__):
        bodies.append(json.loads(request.body))
        answer = requests.Response()
        answer.status_code = 400 if "revoked" in f"{request.url}{request.body}" else 200
        answer.raw, answer.request = BytesIO(b"ok"), request
        return answer

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    return bodies


def test_mattermost_posts_to_channels_and_people_with_attachments(mattermost, store):
    to = ["#absent", "#Data", "@oncall", "@stranger", "twice", "#shop/twice"]
    entry = {**mattermost.entry, "to": to, "attach": "results"}
    rule = finding("order_id", owner="payments", runbook_url="https://wiki.example.com/a_(b)")
    errors = tell(settings_of(entry, entry | {"token": "wrong-hunter2"}), rule, store=store).run.listener_errors
    assert [post["channel_id"] for post in mattermost.posts] == ["data0", "bot+id-oncall", "twice2"]
    assert [post["file_ids"] for post in mattermost.posts] == [[name] for name in mattermost.files]
    facts = [
        "`order_id` on `orders`",
        "3 of 1,000 rows",
        "payments",
        "(https://wiki.example.com/a_%28b%29)",
        "dqctl rows",
    ]
    assert [fact for fact in facts if fact not in mattermost.posts[0]["message"]] == []
    assert re.search("no channel 'absent'.*no user 'stranger'.*#team/twice", " ".join(errors[:3]))
    assert ("Check the token" in errors[-1], "hunter2" in str(errors)) == (True, False)


@pytest.mark.parametrize("template", [None, "{{ rules[0].owner }} **{{ table_name }}**"])
def test_a_rules_text_is_neither_markdown_nor_a_mention(mattermost, posted, store, template):
    listeners = [mattermost.entry, {"type": "slack", "url": SLACK}, {"type": "teams", "to": TEAMS}]
    rule = finding(HOSTILE, table=HOSTILE, owner=HOSTILE, found={"message": HOSTILE})
    tell(settings_of(*(each | {"template": template} for each in listeners)), rule, store=store)
    slack, teams = posted
    card = teams["attachments"][0]["content"]
    for markdown in (mattermost.posts[0]["message"], card["body"][-1]["text"]):
        page = MarkdownIt().render(markdown)
        assert ("evil.example" in page, "<a " in page, "<script" in page) == (True, False, False)
    assert (slack["mrkdwn"], "entities" in card["msteams"]) == (False, False)
    assert "&lt;script&gt;" in slack["attachments"][0]["text"]
    assert not MENTION.search(json.dumps([mattermost.posts, posted], ensure_ascii=False))


def test_five_thousand_failures_are_one_message_within_each_limit(mattermost, posted):
    services = {"type": "apprise", "to": [SLACK, TEAMS, PAGERDUTY]}
    assert tell(settings_of(mattermost.entry, services), *many_failures()).run.listener_errors is None
    (post,), (slack, teams, page) = mattermost.posts, posted
    texts = [
        (post["message"], 16383),
        (slack["attachments"][0]["text"], 4000),
        (teams["attachments"][0]["content"]["body"][-1]["text"].replace("\\", ""), 1000),
        (page["payload"]["summary"], 1024),
    ]
    for text, limit in texts:
        assert (len(text) <= limit, bool(re.search(r"(?s)5,000 rules.*And 4,99\d more", text))) == (True, True)
    assert mattermost.files["data0/results.csv"].count(b"\n") == 5001


def test_a_recovery_resolves_the_incident_that_the_failure_opened(posted, store):
    settings = settings_of({"type": "pagerduty", "to": PAGERDUTY, "events": "completion,failure,recovery"})
    for status in ("failed", "failed", "passed", "passed", "failed"):
        tell(settings, finding("a", status), store=store)
    assert [each["event_action"] for each in posted] == ["trigger", "trigger", "resolve", "trigger"]
    assert [each["dedup_key"] == posted[0]["dedup_key"] for each in posted] == [True, True, True, False]
    assert posted[0]["payload"]["severity"] == "critical"


def test_a_page_has_the_options_of_its_url_and_a_link_to_the_task(posted):
    to = f"{PAGERDUTY}/shop/orders?severity=error&group=sales&class=dq&+team=crm"
    tell(settings_of({"type": "pagerduty", "to": to}), finding("a"), task_url="https://airflow.example.com/a")
    (sent,) = posted
    assert (sent["routing_key"], sent["links"]) == ("hunter2hunter2", [{"href": "https://airflow.example.com/a"}])
    assert sent["payload"].pop("summary").startswith("Failed: a on orders")
    where = {"source": "shop", "component": "orders", "group": "sales", "class": "dq"}
    assert sent["payload"] == {**where, "severity": "error", "custom_details": {"team": "crm"}}


def test_a_refused_message_is_an_error_with_the_services_answer(posted):
    to = [f"{TEAMS}revoked", "pagerduty://hunter2revoked@apikey"]
    error = " ".join(tell(settings_of({"type": "apprise", "to": to}), finding("a")).run.listener_errors)
    assert (bool(re.search("URL 1: .*400.*URL 2: .*400", error)), "hunter2" in error) == (True, False)


def test_a_webhook_gets_json_and_its_url_stays_secret():
    calls = []

    def answer(method, path, query, headers, body):
        calls.append((path, query, json.loads(body)))
        return (200 if path == "/hook" else 500), {}

    with servers.http_server(answer) as url:
        to = [f"{url}/hook?sig=hunter2", f"{url}/hunter2hunter2", "nosuch://hunter2hunter2"]
        error = " ".join(tell(settings_of({"type": "webhook", "to": to}), finding("a")).run.listener_errors)
    path, query, body = calls[0]
    assert (path, query, body["type"]) == ("/hook", {"sig": "hunter2"}, "failure")
    assert body["message"].startswith("Failed: a on orders (3 rows)")
    assert (bool(re.search("URL 2: .*500.*URL 3: apprise knows no", error)), "hunter2" in error) == (True, False)


def test_a_webhooks_url_is_posted_to_as_written_and_not_logged(monkeypatch, caplog):
    targets, seen = ["/a%2Fb/x@y/?Sig=a%2Bb%3D&x=a+b&t=hunter2%2541", "/h?flag&k=1&k=2;c=d"], []
    monkeypatch.setattr(servers.BaseHTTPRequestHandler, "log_request", lambda self, *_: seen.append(self.path))
    with servers.http_server(lambda *_: (200, {})) as url, caplog.at_level(logging.DEBUG):
        tell(settings_of({"type": "webhook", "to": [url + target for target in targets]}), finding("a"))
    assert (seen, "hunter2" in caplog.text) == (targets, False)


def test_an_address_that_was_down_is_told_later_and_the_others_once(store):
    down, heard = set(), []

    def answer(method, path, query, headers, body):
        if path in down:
            return 500, {}
        heard.append(f"{path} {json.loads(body)['type']}")
        return 200, {}

    def reached(status, run_id, *unreachable):
        heard.clear(), down.clear(), down.update(unreachable)
        tell(settings, finding("a", status), store=store, run_id=run_id)
        return heard

    with servers.http_server(answer) as url:
        settings = settings_of({"type": "webhook", "to": [f"{url}/a", f"{url}/b"]})
        assert reached("failed", "1", "/b") == ["/a failure"]
        assert reached("failed", "1") == ["/b failure"]
        assert reached("passed", "2", "/b") == ["/a success"]
        assert reached("passed", "3", "/b") == []
        assert reached("failed", "4", "/b") == ["/a failure"]
        assert reached("passed", "5") == ["/a success", "/b success", "/b success"]
        assert reached("passed", "6") == []


def test_mattermost_owes_only_whom_it_missed_and_tells_a_shared_channel_for_each_owner(mattermost, store):
    to_owners = {"crm": ["#data", "#absent"]}
    settings = settings_of(mattermost.entry | {"events": "completion", "to_owners": to_owners})
    rules = [finding("a", "passed"), finding("b", "passed", owner="crm")]
    errors = [tell(settings, *rules, store=store, run_id="r").run.listener_errors for _ in range(2)]
    assert (len(mattermost.posts), ["no channel 'absent'" in str(each) for each in errors]) == (2, [True, True])


def test_an_error_shows_no_character_of_a_token(mattermost):
    (error,) = tell(settings_of(mattermost.entry | {"token": "t\xe4ken"}), finding("a")).run.listener_errors
    assert ("accents" in error, "e4" in error, "\xe4" in error) == (True, False, False)


def test_another_listeners_error_pages_nobody(posted):
    settings = settings_of(plugin("Thrower", key="k", events="completion"), {"type": "pagerduty", "to": PAGERDUTY})
    assert (len(tell(settings, finding("a", "passed")).run.listener_errors), posted) == (1, [])


def test_services_that_read_markdown_in_plain_text_get_it_escaped(posted):
    discord, task = f"discord://{'1' * 20}/{'a' * 64}", "https://airflow.example.com/manual__1?a=1&b=2"
    to = [discord, f"{discord}?format=markdown", "mmost://127.0.0.1/token"]
    rule = finding("a", found={"message": "[go](http://evil.example) *bold*"})
    tell(settings_of({"type": "apprise", "to": to}), rule, task_url=task)
    plain, embedded, hook = posted
    for markdown in (plain["content"], embedded["embeds"][0]["description"], hook["text"]):
        assert "[go](http://evil.example) *bold*" in MarkdownIt().render(markdown)
    assert f"<{task}>" in plain["content"]
