"""Mattermost against a local stand-in, and apprise's services with their transport replaced."""

import json
import re
from io import BytesIO

import pytest
import requests
from markdown_it import MarkdownIt

from tests.listeners import servers
from tests.listeners.runs import HOSTILE, finding, many_failures, settings_of, tell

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
    """These services' hosts are fixed, so no request may leave."""
    bodies = []

    def send(_, request, **__):
        bodies.append(json.loads(request.body))
        answer = requests.Response()
        answer.status_code, answer.raw, answer.request = 200, BytesIO(b"ok"), request
        return answer

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    return bodies


def test_mattermost_posts_to_channels_and_people_with_attachments(mattermost, store):
    to = ["#absent", "#Data", "@oncall", "@stranger", "twice", "#shop/twice"]
    entry = {**mattermost.entry, "to": to, "attach": "results"}
    rule = finding("order_id", owner="payments", runbook_url="https://wiki.example.com/a_(b)")
    first, second = tell(settings_of(entry, entry | {"token": "wrong-hunter2"}), rule, store=store).run.listener_errors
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
    assert re.search("no channel 'absent'.*no user 'stranger'.*#team/twice", first)
    assert ("Check the token" in second, "hunter2" in second) == (True, False)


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


def test_a_webhook_gets_json_and_its_url_stays_secret():
    calls = []

    def answer(method, path, query, headers, body):
        calls.append((path, query, json.loads(body)))
        return (200 if path == "/hook" else 500), {}

    with servers.http_server(answer) as url:
        to = [f"{url}/hook?sig=hunter2", f"{url}/hunter2hunter2", "nosuch://hunter2hunter2"]
        (error,) = tell(settings_of({"type": "webhook", "to": to}), finding("a")).run.listener_errors
    path, query, body = calls[0]
    assert (path, query, body["type"]) == ("/hook", {"sig": "hunter2"}, "failure")
    assert body["message"].startswith("Failed: a on orders (3 rows)")
    assert (bool(re.search("URL 2: .*500.*URL 3: apprise knows no", error)), "hunter2" in error) == (True, False)
