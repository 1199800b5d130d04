"""Signing in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from service.logs import log
from service.web.access import SESSION_SECONDS, same
from service.web.api import Name
from service.web.rendering import page
from service.web.site import FormSender, Here, Site

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login_page(request: Request, site: Here, ticket: str = "", to: str = "/") -> Response:
    if not ticket:
        return page(request, "login.html", to=to)
    if same(ticket, site.logins.ticket):
        return _let_in(request, site, "", to)
    return _refuse(request, "This link is from an earlier run of the node.", to)


@router.post("/login")
def login(
    request: Request,
    site: Here,
    token: Annotated[str, Form()] = "",
    name: Annotated[Name, Form()] = "",
    to: Annotated[str, Form()] = "/",
) -> Response:
    if same(token.strip(), site.logins.token):
        return _let_in(request, site, name.strip(), to)
    return _refuse(request, "That is not this node's token.", to)


@router.post("/logout")
def logout(site: Here, session: FormSender) -> Response:
    site.logins.close(session)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(site.cookie)
    return response


def _let_in(request: Request, site: Site, name: str, to: str) -> Response:
    response = RedirectResponse(to if re.fullmatch(r"(/[a-z0-9]+)+", to) else "/", 303)
    response.set_cookie(
        site.cookie,
        site.logins.open(name).key,
        max_age=SESSION_SECONDS,
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return response


def _refuse(request: Request, problem: str, to: str) -> Response:
    log.warning("login_refused", address=request.client and request.client.host)
    return page(request, "login.html", 401, to=to, problem=problem)
