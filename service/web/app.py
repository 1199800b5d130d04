"""The web application: its routes, the hosts that it answers to, and how it reports a fault."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware

from dicom_sr.wording import DISCLAIMER
from service.errors import HabitusError
from service.logs import describe, log
from service.settings import Settings
from service.web import api, login, monitoring, pages
from service.web.rendering import link, page
from service.web.site import Site

_MAX_BODY_BYTES = 2**16
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="Habitus",
        summary=DISCLAIMER,
        version=version("habitus"),
        # These two pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        # Traces would carry searches and notes to whatever collector the environment names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=_MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _on_refusal, RequestValidationError: _on_bad_input},
    )
    app.state.site = site
    for module in (api, login, monitoring, pages):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("service.web", "static")]))
    app.middleware("http")(_guarded)
    hosts = _own_names(site.node.settings)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    return app


def url_host(settings: Settings) -> str:
    """The dashboard's address as a URL on this machine has it."""
    address = settings.http_host
    if address.version == 6:
        return "[::1]" if address.is_unspecified else f"[{address}]"
    return "127.0.0.1" if address.is_unspecified else str(address)


def _own_names(settings: Settings) -> list[str]:
    """Any other name may be a foreign site's, pointed at this machine to read its answers."""
    return ["localhost", "127.0.0.1", "[::1]", url_host(settings), *settings.http_names]


async def _guarded(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        response = await handle(request)
    except Exception as error:
        log.error("request_failed", reason=describe(error))
        response = _fault(request, 503 if isinstance(error, HabitusError) else 500, describe(error))
    response.headers.update(_HEADERS)
    static = request.url.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if static else "no-store"
    return response


async def _on_refusal(request: Request, error: HTTPException) -> Response:
    if error.status_code == 401 and not _wants_json(request):
        to = request.url.path if request.method == "GET" else None
        return RedirectResponse(link("/login", to=to), 303)
    return _fault(request, error.status_code, error.detail, error.headers)


async def _on_bad_input(request: Request, error: RequestValidationError) -> Response:
    faults = [f"{'.'.join(map(str, one['loc'][1:2]))}: {one['msg']}" for one in error.errors()]
    return _fault(request, 422, "; ".join(faults))


def _fault(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if _wants_json(request):
        return JSONResponse({"detail": message}, status, headers)
    return page(request, "error.html", status, status=status, message=message)


def _wants_json(request: Request) -> bool:
    wanted = request.headers.get("Accept") == "application/json"
    return wanted or request.url.path.startswith("/api/")
