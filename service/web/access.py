"""Who may look: one token for the data folder, and a session for each browser that has shown it."""

import re
import secrets
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from service.errors import HabitusError
from service.node import files

SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 1000


@dataclass(frozen=True)
class Session:
    """`name` is whatever was typed at the login. It labels reviews and proves nothing."""

    key: str
    csrf: str
    name: str
    ends_at: float


def same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def load_token(path: Path) -> str:
    """Read the token, making one at the first start."""
    if not path.exists():
        files.write(path, f"{secrets.token_urlsafe(32)}\n".encode())
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[!-~]{20,}", token):
        raise HabitusError(
            f"{path} must hold at least 20 ASCII characters with no space; "
            "delete it to get a new token"
        )
    return token


class Logins:
    """Sessions and the ticket live in memory, so a restart ends them all.

    The ticket stands in for the token in a link, which would leave it in a browser's history.
    """

    def __init__(self, token: str) -> None:
        self.token = token
        self.ticket = secrets.token_urlsafe(32)
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def open(self, name: str) -> Session:
        key, csrf = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        session = Session(key, csrf, name, time.time() + SESSION_SECONDS)
        with self._lock:
            if len(self._sessions) >= _MAX_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            self._sessions[key] = session
        return session

    def find(self, key: str) -> Session | None:
        session = self._sessions.get(key)
        return session if session and time.time() < session.ends_at else None

    def close(self, session: Session) -> None:
        with self._lock:
            self._sessions.pop(session.key, None)
