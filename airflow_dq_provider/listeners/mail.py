"""The listener that sends alerts by email, over SMTP."""

import smtplib
import ssl
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, unquote
from typing import Any

from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.listeners import summaries
from airflow_dq_provider.listeners.attachments import attachments
from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, ListenerError
from airflow_dq_provider.listeners.rendering import TemplatedListener
from airflow_dq_provider.listeners.routing import share_of
from airflow_dq_provider.listeners.view import cut, template_values
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.listeners import EmailEntry
from airflow_dq_provider.settings.settings import Settings

_PORTS = {"starttls": 587, "ssl": 465, "none": 25}
_MOST_RULES = 25
# The most mails for one event. An email listener with `kind: custom` sends a mail for each table, so with more tables
# than this it sends one `kind: report` mail instead.
_MOST_MAILS = 25
_LONGEST_SUBJECT = 200
# SMTP's reply codes during a login: 334 asks for the next credential, and 235 means success.
_GO_ON, _LOGGED_IN = 334, 235


class Email(TemplatedListener):
    entry: EmailEntry

    def __init__(self, entry: EmailEntry, settings: Settings) -> None:
        super().__init__(entry, settings)
        if entry.conn_id:
            raise ListenerError("only an Airflow task can read conn_id. Outside one, give host and sender instead")

    def notify(self, event: Event) -> None:
        self._send(list(self._messages(event)), [_mailbox(each).addr_spec for each in event.to])
        self.renderer.raise_mistakes()
        if unknown := next((name for name in self.entry.fields if name not in summaries.FIELDS), None):
            raise ListenerError(f"unknown field {unknown!r}{suggest(unknown, summaries.FIELDS)}", was_sent=True)

    def _messages(self, event: Event) -> Iterator[EmailMessage]:
        kind = self.entry.kind
        if kind == "basic" or event.name == LISTENER_ERROR or not event.results:
            yield self._message(event, "basic", {})
        elif kind == "report" or len(event.tables) > _MOST_MAILS:
            yield self._message(event, "report", {"sections": summaries.report_sections(event.report)})
        else:
            yield from (self._table_message(event, name) for name in event.tables)

    def _table_message(self, event: Event, name: str) -> EmailMessage:
        share = share_of(
            event.report, [each for each in event.report.results if table_key(each.table_name) == table_key(name)]
        )
        table_results = [each for each in event.results if table_key(each.table_name) == table_key(name)]
        statistics = summaries.table_statistics(name, share, self.settings)
        fields = [[key, summaries.shown(statistics.get(key))] for key in self.entry.fields or summaries.USUAL_FIELDS]
        values = {key: value for key, value in statistics.items() if key != "reference_date"} | {"fields": fields}
        return self._message(replace(event, report=share, results=table_results, tables=[name]), "custom", values)

    def _message(self, event: Event, kind: str, extra_values: dict[str, Any]) -> EmailMessage:
        entry, values = self.entry, template_values(event, self.settings, _MOST_RULES) | extra_values
        is_cut = values["more_rules"] > 0 or any(section["more"] for section in extra_values.get("sections", ()))
        files = attachments(event, entry.attach, is_cut=is_cut)
        values["attachments"] = list(files)
        # The user's templates expect the variables of the listener's configured `kind`: basic, report or custom. A mail
        # of another kind, such as the basic mail for a crash, and a mail about a failed listener use the built-in
        # templates.
        uses_user_templates = kind == entry.kind and event.name != LISTENER_ERROR
        render = self.renderer.render
        sender = _mailbox(str(entry.sender), entry.sender_name)
        message = EmailMessage()
        subject = render("text", entry.subject if uses_user_templates else None, "subject.txt", values)
        message["Subject"] = _header(cut(subject, _LONGEST_SUBJECT))
        message["From"] = sender
        message["To"] = [_mailbox(each) for each in event.to]
        message["Date"] = formatdate()
        message["Message-ID"] = make_msgid(domain=sender.domain)
        message["Auto-Submitted"] = "auto-generated"
        text = render("text", entry.text_template if uses_user_templates else None, f"{kind}.txt", values)
        html = render("html", entry.template if uses_user_templates else None, f"{kind}.html", values)
        message.set_content(text, cte="quoted-printable")
        message.add_alternative(html, subtype="html", cte="quoted-printable")
        for file_name, content in files.items():
            message.add_attachment(content, maintype="text", subtype="csv", filename=file_name)
        return message

    def _send(self, messages: list[EmailMessage], to: list[str]) -> None:
        entry = self.entry
        host, port = str(entry.host), entry.port or _PORTS[entry.security]
        try:
            tls = None if entry.security == "none" else ssl.create_default_context(cafile=entry.ca_file)
            with (
                smtplib.SMTP_SSL(host, port, timeout=entry.seconds, context=tls)
                if entry.security == "ssl"
                else smtplib.SMTP(host, port, timeout=entry.seconds)
            ) as server:
                if entry.security == "starttls":
                    server.starttls(context=tls)
                if entry.username and entry.password:
                    _log_in(server, entry.username, entry.password.get_secret_value())
                refused = {address for message in messages for address in server.send_message(message, to_addrs=to)}
        except OSError as error:
            raise ListenerError(f"cannot send through {host}:{port} ({error}). {_remedy(error)}") from None
        if refused:
            raise ListenerError(f"{host} refused {', '.join(sorted(refused))}. Correct the address", was_sent=True)


def _mailbox(text: str, name: str | None = None) -> Address:
    """Parse `Name <address>`, or a bare address, taking the name as free text.

    Python's mail parser is not used, because it reads brackets, colons and commas in the name as syntax.
    """
    written_name, _, address = text.removesuffix(">").rpartition("<")
    username, _, domain = address.rpartition("@")
    return Address(_header(name or unquote(written_name.strip())), username, domain)


def _log_in(server: smtplib.SMTP, username: str, password: str) -> None:
    if f"{username}{password}".isascii():
        server.login(username, password)
        return
    # SMTP allows a UTF-8 login, but smtplib sends only ASCII, so the AUTH exchange is done here.
    server.ehlo_or_helo_if_needed()
    is_plain = "PLAIN" in server.esmtp_features.get("auth", "").upper().split()
    code, answer = server.docmd("AUTH", "PLAIN" if is_plain else "LOGIN")
    for reply in [f"\0{username}\0{password}"] if is_plain else [username, password]:
        if code == _GO_ON:
            code, answer = server.docmd(b64encode(reply.encode()).decode())
    if code != _LOGGED_IN:
        raise smtplib.SMTPAuthenticationError(code, answer)


def _header(text: str) -> str:
    """Make text safe for a mail header: one line, with nothing that a mail program would decode as `=?...?=`."""
    return " ".join(text.split()).replace("=?", "= ?")


def _remedy(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "Use the host's name on its certificate, or name its authority in ca_file"
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return "Check username and password"
    if isinstance(error, smtplib.SMTPRecipientsRefused | smtplib.SMTPSenderRefused):
        return "Check the addresses, and whether the server needs a login"
    return "Check ca_file" if isinstance(error, FileNotFoundError) else "Check host, port and security"
