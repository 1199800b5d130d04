"""What a request handler can ask for, and the guards in front of it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from service.node.node import Node
from service.web.access import Logins, Session, same
from service.web.viewer import Viewer

Id = Annotated[int, Path(ge=1, lt=2**31)]


@dataclass(frozen=True)
class Site:
    """`cookie` differs for each node, because browsers share cookies among a host's ports."""

    node: Node
    logins: Logins
    viewer: Viewer
    cookie: str


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def session_of(request: Request) -> Session | None:
    site = site_of(request)
    return site.logins.find(request.cookies.get(site.cookie, ""))


Here = Annotated[Site, Depends(site_of)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def signed_in(request: Request) -> Session:
    if session := session_of(request):
        return session
    raise HTTPException(401, "Sign in first")


def _own_form(
    session: Annotated[Session, Depends(signed_in)], csrf: Annotated[str, Form()] = ""
) -> Session:
    if not same(csrf, session.csrf):
        raise HTTPException(403, "This form is out of date. Go back, reload the page and try again")
    return session


FormSender = Annotated[Session, Depends(_own_form)]


def api_caller(request: Request, site: Here, bearer: _Bearer) -> None:
    """A browser's session may read. Only the token may write, so no other site can forge it."""
    if bearer and same(bearer.credentials, site.logins.token):
        return
    if request.method == "GET" and session_of(request):
        return
    raise HTTPException(
        401, "Send the token as 'Authorization: Bearer TOKEN'", {"WWW-Authenticate": "Bearer"}
    )
