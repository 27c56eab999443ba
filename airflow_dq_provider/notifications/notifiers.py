"""Airflow notifiers. They tell what the store holds of the task, or of the whole DAG run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from airflow.sdk import BaseNotifier, Context

from airflow_dq_provider.hooks.settings import TaskSettings, listener_settings, settings_file
from airflow_dq_provider.hooks.store import DEFAULT_CONNECTION
from airflow_dq_provider.model.errors import DQError, UsageError


class DQNotifier(BaseNotifier):
    """Tells `listeners`, which are entries as in the settings, or by default the listeners of the settings file."""

    def __init__(
        self,
        *,
        listeners: Sequence[Mapping[str, Any]] | None = None,
        config: str | Path | None = None,
        dq_conn_id: str | None = DEFAULT_CONNECTION,
    ) -> None:
        super().__init__()
        self.listeners = listeners
        self.config = config
        self.dq_conn_id = dq_conn_id

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        """There are none, and under `airflow dags test` a DAG's callback gets a DAG that cannot render."""

    def notify(self, context: Context) -> None:
        from airflow_dq_provider.notifications.outcome import has_failed, report_of
        from airflow_dq_provider.runner.runner import announce

        config, store = settings_file(Path(context["dag"].fileloc).parent, self.config), None
        events = ["failure"] if has_failed(context) else ["completion", "recovery"]
        # Named apart from the file's listeners, whose messages must not count as these.
        entries = self.listeners and [{"name": _name(each), "events": events, **each} for each in self.listeners]
        if not (settings := listener_settings(config, {}, entries)):
            raise UsageError("The notifier has no listener that it can use. Pass listeners, or see the errors above.")
        with suppress(DQError):
            store = TaskSettings.read(config, self.dq_conn_id, {}).store
        if errors := announce(report_of(context, store), settings, store).run.listener_errors:
            raise DQError(" ".join(errors))


class _OneListener(DQNotifier):
    """The other arguments are the keys of the listener's entry."""

    listener_type: ClassVar[str]

    def __init__(
        self, *, config: str | Path | None = None, dq_conn_id: str | None = DEFAULT_CONNECTION, **entry: Any
    ) -> None:
        super().__init__(listeners=[{"type": self.listener_type, **entry}], config=config, dq_conn_id=dq_conn_id)


class DQEmailNotifier(_OneListener):
    listener_type = "email"


class DQMattermostNotifier(_OneListener):
    listener_type = "mattermost"


class DQAppriseNotifier(_OneListener):
    listener_type = "apprise"


def _name(entry: Mapping[str, Any]) -> str:
    return " ".join(map(str, filter(None, (entry.get("type"), entry.get("kind"), "notifier"))))
