"""Opening and resolving PagerDuty incidents with its Events API.

The library apprise is used only to parse the `pagerduty://` URL. The requests are made here, because the apprise
versions in Airflow's constraints files cannot resolve an incident.
"""

from typing import Any

import requests
from apprise import NotifyType
from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP, PAGERDUTY_SEVERITY_MAP

from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event

LONGEST_SUMMARY = 1024

_NO_REASON_TO_PAGE = ("start", "checkpoint", "completion", LISTENER_ERROR)
_LONGEST_KEY = 255


def page(service: Any, event: Event, summary: str, kind: NotifyType, values: dict[str, Any]) -> str | None:
    """Open a PagerDuty incident for the event, or resolve one for a recovery. Returns what went wrong, or None.

    `service` is the object that apprise parsed from the listener's URL, and holds the integration key and options.
    """
    # Page nobody for a routine event, such as a run's start. Page nobody for a trial either (a run with other data or
    # rules than the configured ones), because no later run would resolve its PagerDuty incident.
    if event.name in _NO_REASON_TO_PAGE or event.run.is_trial:
        return None
    key = getattr(service, "dedup", None) or event.incident or f"dq {event.name} {values['title']}"[:_LONGEST_KEY]
    body: dict[str, Any] = {"routing_key": service.integration_key, "dedup_key": key, "event_action": "resolve"}
    if event.name != "recovery":
        details = {
            "summary": summary,
            "severity": service.severity or PAGERDUTY_SEVERITY_MAP[kind],
            "source": service.source,
            "component": service.component,
            "group": service.group,
            "class": service.class_id,
            "custom_details": service.details,
        }
        body |= {"event_action": "trigger", "payload": {name: value for name, value in details.items() if value}}
        if link := service.click or values["task_url"]:
            body["links"] = [{"href": link}]
    try:
        answer = requests.post(
            PAGERDUTY_API_LOOKUP[service.region_name],
            json=body,
            timeout=service.request_timeout,
            verify=service.verify_certificate,
        )
    except requests.RequestException as error:
        return f"no answer from PagerDuty ({error})"
    return None if answer.ok else f"PagerDuty answered {answer.status_code}. Check the integration key"
