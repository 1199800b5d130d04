"""Delivery by DICOMweb STOW-RS, and to a webhook."""

import ssl
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from service.node.delivery.transport import (
    BusyError,
    Parcel,
    RefusedError,
    Send,
    UnreachableError,
    judge_store,
)
from service.node.entity import tls_context
from service.node.peers import ClientTls, HttpDestination

# Statuses that are about the object. Any other failure can pass, as an expired token does.
_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
_FAILED_SOP_SEQUENCE, _FAILURE_REASON = "00081198", "00081197"


class _HttpTransport(ABC):
    def __init__(self, destination: HttpDestination) -> None:
        self._destination = destination
        self._tls = tls_context(destination.tls or ClientTls())

    @contextmanager
    def connect(self) -> Iterator[Send]:
        with self._session() as session:
            yield partial(self._send, session)

    def echo(self) -> None:
        """Any answer to OPTIONS will do, unless it turns the login down or is a server fault."""
        with self._session() as session:
            response = self._request(session, "OPTIONS")
        status = response.status_code
        if status in (401, 403) or 300 <= status < 400 or (status >= 500 and status != 501):
            _check(response)

    @property
    def _url(self) -> str:
        return str(self._destination.url)

    @abstractmethod
    def _send(self, session: requests.Session, parcel: Parcel) -> str | None: ...

    def _session(self) -> requests.Session:
        session = requests.Session()
        # A proxy from the environment would be a destination that nobody configured.
        session.trust_env = False
        session.mount("https://", _TlsAdapter(self._tls))
        if self._destination.authorization is not None:
            session.headers["Authorization"] = self._destination.authorization.get_secret_value()
        return session

    def _request(self, session: requests.Session, method: str, **content: Any) -> requests.Response:
        timeout = self._destination.timeout_seconds
        try:
            return session.request(
                method, self._url, timeout=timeout, allow_redirects=False, **content
            )
        except requests.exceptions.SSLError:
            raise UnreachableError("TLS failed; check both sides' certificates") from None
        except requests.ReadTimeout:
            raise BusyError(f"No HTTP answer within {timeout:g} s") from None
        except requests.RequestException:
            url = self._destination.url
            raise UnreachableError(f"No HTTP answer from {url.host}:{url.port}") from None


class WebhookTransport(_HttpTransport):
    def _send(self, session: requests.Session, parcel: Parcel) -> None:
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": f"{parcel.study_key}/{parcel.path.parent.name}",
            "Habitus-Result-Number": str(parcel.result_number),
        }
        _check(self._request(session, "POST", data=parcel.path.read_bytes(), headers=headers))


class DicomWebTransport(_HttpTransport):
    @property
    def _url(self) -> str:
        root, mark, query = super()._url.partition("?")
        return f"{root.rstrip('/').removesuffix('/studies')}/studies{mark}{query}"

    def _send(self, session: requests.Session, parcel: Parcel) -> str | None:
        boundary = uuid.uuid4().hex
        head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        body = head + parcel.path.read_bytes() + f"\r\n--{boundary}--\r\n".encode()
        headers = {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        }
        response = self._request(session, "POST", data=body, headers=headers)
        if response.status_code in (HTTPStatus.OK, HTTPStatus.ACCEPTED, HTTPStatus.CONFLICT):
            failure = _stow_failure(response)
            if failure is not None:
                return judge_store(failure)
        _check(response)
        return "Stored with a warning" if response.status_code == HTTPStatus.ACCEPTED else None


def _stow_failure(response: requests.Response) -> int | None:
    """The DICOM status of the one instance, if the response lists it as failed."""
    try:
        failed = response.json()[_FAILED_SOP_SEQUENCE]["Value"][0]
        return int(failed[_FAILURE_REASON]["Value"][0])
    except (ValueError, LookupError, TypeError):
        return None


def _check(response: requests.Response) -> None:
    status = response.status_code
    if status in _REFUSALS:
        raise RefusedError(f"Refused with HTTP {status}")
    if 300 <= status < 400:
        raise UnreachableError(f"HTTP {status}: redirects are not followed; set the final URL")
    if status >= 400:
        raise BusyError(f"HTTP {status}")


class _TlsAdapter(HTTPAdapter):
    """Uses the same TLS context as DICOM does, and adds no authority to it."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self._context, **kwargs)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The original would load the `certifi` bundle into the context."""
