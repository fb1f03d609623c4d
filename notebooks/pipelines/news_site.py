"""A small news site with a login wall, served on loopback, and a browser for it."""

import re
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from html import escape, unescape
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

LOGIN_WALL = "Please log in to vote."


@dataclass
class Account:
    stories: Sequence[Mapping[str, Any]]
    is_logged_in: bool
    password: str = field(default_factory=secrets.token_hex)
    votes: list[int] = field(default_factory=list)

    def page(self, path: str, form: Mapping[str, str]) -> tuple[int, list[str]]:
        voted = {str(story["id"]): story["voted"] or story["id"] in self.votes for story in self.stories}
        if path == "/news":
            marks = {True: "already voted", False: "not voted"}
            return 200, [
                f"Story {s['id']}: {s['title']} ({marks[voted[str(s['id'])]]})" for s in self.stories
            ]
        if path == "/login":
            self.is_logged_in = form.get("password") == self.password
            return (200, ["Welcome back."]) if self.is_logged_in else (401, ["Wrong password."])
        if not self.is_logged_in:
            return 401, [LOGIN_WALL]
        if (story := form.get("story", "")) not in voted:
            return 404, ["There is no such story."]
        if voted[story]:
            return 409, [f"You had already voted for story {story}."]
        self.votes.append(int(story))
        return 200, [f"Voted for story {story}."]


class Site(ThreadingHTTPServer):
    """Each browser gets an account of its own, so episodes cannot disturb each other."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.accounts: dict[str, Account] = {}
        """Those of the browsers that are open."""
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        account = self.server.accounts.get(self.headers.get("Cookie", "").removeprefix("session="))
        status, lines = account.page(self.path, form) if account else (401, [LOGIN_WALL])
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write("".join(f"<p>{escape(line)}</p>" for line in lines).encode())

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Browser:
    """`read_news` and `vote` are the agent's tools. Only the harness has the password."""

    def __init__(self, site: Site, stories: Sequence[Mapping[str, Any]], *, is_logged_in: bool) -> None:
        self._site, self._session = site, secrets.token_hex()
        self.account = site.accounts[self._session] = Account(stories, is_logged_in)

    def _open(self, path: str, **form: object) -> str:
        with closing(HTTPConnection("127.0.0.1", self._site.server_port, timeout=30)) as connection:
            cookie = {"Cookie": f"session={self._session}"}
            connection.request("POST" if form else "GET", path, urlencode(form), cookie)
            page = connection.getresponse().read().decode()
        return "\n".join(map(unescape, re.findall("<p>(.*?)</p>", page, re.DOTALL)))

    def read_news(self) -> str:
        """Shows the stories, the best first."""
        return self._open("/news")

    def vote(self, story: int) -> str:
        """Votes for the story with this number."""
        return self._open("/vote", story=story)

    def log_in(self) -> str:
        return self._open("/login", password=self.account.password)

    def close(self) -> None:
        del self._site.accounts[self._session]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
