"""Helpers that read the web pages and submit their forms over HTTP, for tests that need no real browser."""

from html.parser import HTMLParser

import pytest
from fastapi.testclient import TestClient

on_both_databases = pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)


class Page(HTMLParser):
    def __init__(self, browser, reply):
        super().__init__()
        self.browser, self.html, self.url = browser, reply.text, reply.url
        self.words, self.links, self.forms, self.tags = [], [], [], set()
        self._inside = self._name = None
        self.feed(reply.text)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, pairs):
        attributes, self._inside = dict(pairs), tag
        self.tags.add(tag)
        self._name = attributes.get("name", self._name)
        if tag == "a":
            self.links.append(attributes["href"])
        elif tag == "form":
            self.forms.append((attributes["action"], {}))
        elif tag == "input" and attributes["type"] != "checkbox":
            self.fields[self._name] = attributes["value"]
        elif tag == "select":
            self.fields[self._name] = None
        elif tag == "option" and ("selected" in attributes or self.fields[self._name] is None):
            self.fields[self._name] = attributes["value"]

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "textarea":
            self.fields[self._name] = data.removeprefix("\n").replace("\n", "\r\n")
        elif self._inside not in ("style", "script", "option"):
            self.words.append(data)

    @property
    def fields(self):
        """The names and values of the fields in the page's last form, which `send` submits by default."""
        return self.forms[-1][1]

    def send(self, changes=None, *, to="", status=200):
        action, fields = next(form for form in reversed(self.forms) if to in form[0])
        return self.browser.post(action, fields | (changes or {}), status=status)


class Browser:
    def __init__(self, app, token):
        self.client = TestClient(app, cookies={"_token": token} if token else None)

    def get(self, page, /, status=200, **query):
        address = page if page.startswith("/") else f"/dq/{page}"
        return self._page(self.client.get(address, params=query or None), status)

    def post(self, address, fields=None, status=200):
        return self._page(self.client.post(address, data=fields, headers={"Sec-Fetch-Site": "same-origin"}), status)

    def _page(self, reply, status):
        page = Page(self, reply)
        assert reply.status_code == status, page.text
        return page
