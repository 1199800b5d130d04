"""A PACS by DICOMweb: QIDO-RS and WADO-RS."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset
from pydicom.tag import Tag

from service.audit.sources.archive import MOST_MATCHES, UNIQUE_KEYS, Answer, Level, keep
from service.audit.studies import Facts
from service.imaging import tags
from service.node.delivery.http import DicomWebTransport
from service.node.delivery.transport import BusyError, UnreachableError
from service.node.peers import DicomWebDestination

_PAGE = 500
_NEEDLESS_ESCAPE = re.compile("%(2[14789AF]|3A|40)")
_AS_STORED = (("application/dicom", "*"),)
_NOT_DICOMWEB = "The answer is not DICOMweb; check the URL"


class WebArchive(DicomWebTransport):
    """Uses the session that delivery does: the same TLS and login, no proxy, no redirect."""

    def __init__(self, destination: DicomWebDestination) -> None:
        super().__init__(destination)
        tags.silence_pydicom()
        self._where = f"{destination.url.host}:{destination.url.port}"
        self._http = self._session()
        self._http.max_redirects = 0
        self._http.hooks["response"].append(_refuse_partial)
        root, _, query = self._url.partition("?")
        self._http.params = query
        self._client = DICOMwebClient(
            root.removesuffix("/studies"),
            session=_PlainRequests(self._http),  # type: ignore[arg-type]
            timeout=destination.timeout_seconds,
        )
        self._client.set_http_retry_params(retry=False)

    def find(self, level: Level, keys: Mapping[str, str]) -> Answer:
        """Pages until one is empty, because a short page may only show the server's page size."""
        matches: dict[str, Facts] = {}
        while len(matches) < MOST_MATCHES:
            with self._explained():
                page = self._page(level, keys, len(matches))
                if page is None:
                    break
                found = {
                    (one := _facts(raw, keys)).get(UNIQUE_KEYS[level], ""): one for raw in page
                }
            if not page:
                return Answer(list(matches.values()))
            expected = len(matches) + len(page)
            matches |= found
            # A repeat means that the server ignores the offset, or has no steady order.
            if len(matches) < expected:
                return Answer(list(matches.values()), cut=len(matches) > 1)
        return Answer(list(matches.values()), cut=True)

    def retrieve(self, uids: Sequence[str], folder: Path) -> None:
        with self._explained():
            for image in self._images(uids):
                content = io.BytesIO()
                image.save_as(content)
                keep(folder, image, content.getvalue())

    def close(self) -> None:
        self._http.close()

    def _page(self, level: Level, keys: Mapping[str, str], offset: int) -> list[Any] | None:
        """None if the server finds the query too wide."""
        filters = {keyword: value for keyword, value in keys.items() if value}
        options: dict[str, Any] = {"limit": _PAGE, "offset": offset, "fields": list(keys)}
        try:
            if level == "STUDY":
                return self._client.search_for_studies(search_filters=filters, **options)
            if level == "SERIES":
                return self._client.search_for_series(filters["StudyInstanceUID"], **options)
            return self._client.search_for_instances(
                filters["StudyInstanceUID"], filters["SeriesInstanceUID"], **options
            )
        except requests.HTTPError as error:
            if error.response.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                return None
            raise

    def _images(self, uids: Sequence[str]) -> Iterator[Dataset]:
        if len(uids) == 1:
            return self._client.iter_study(uids[0], _AS_STORED)
        if len(uids) == 2:
            return self._client.iter_series(uids[0], uids[1], _AS_STORED)
        return iter([self._client.retrieve_instance(uids[0], uids[1], uids[2], _AS_STORED)])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The libraries' own messages quote URLs, which hold identifiers."""
        try:
            yield
        except requests.HTTPError as error:
            status = error.response.status_code
            hint = "; check the authorization" if status in (401, 403) else ""
            raise BusyError(f"HTTP {status} from {self._where}{hint}") from None
        except requests.TooManyRedirects:
            raise UnreachableError("Redirects are not followed; give the final URL") from None
        except requests.exceptions.SSLError:
            raise UnreachableError("TLS failed; check both sides' certificates") from None
        except requests.JSONDecodeError:
            raise BusyError(_NOT_DICOMWEB) from None
        except requests.RequestException:
            raise UnreachableError(f"No complete HTTP answer from {self._where}") from None
        except (BusyError, OSError):
            raise
        except Exception:  # neither the client nor pydicom has a base error for malformed content
            raise BusyError("The server's answer cannot be decoded") from None


class _PlainRequests:
    """Undoes two habits of the client.

    Its Host header lacks the port, which misleads proxies. And it escapes signs that a query may
    hold as they are, such as the wildcard, for which Orthanc then finds nothing.
    """

    def __init__(self, session: requests.Session) -> None:
        self._session = session

    def get(self, url: str, headers: dict[str, str], **options: Any) -> requests.Response:
        headers.pop("Host", None)
        url = _NEEDLESS_ESCAPE.sub(lambda escape: unquote(escape[0]), url)
        return self._session.get(url, headers=headers, **options)


def _refuse_partial(response: requests.Response, **_: object) -> None:
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        raise BusyError("The server sent only a part of what was asked for")


def _facts(match: Mapping[str, Any], keywords: Mapping[str, str]) -> Facts:
    if not all(isinstance(element, dict) and "vr" in element for element in match.values()):
        raise BusyError(_NOT_DICOMWEB)
    values = {word: match.get(f"{Tag(word):08X}", {}).get("Value") or () for word in keywords}
    texts = {
        word: "\\".join(str(one).strip(" \0") for one in some if one is not None)
        for word, some in values.items()
    }
    return {word: text for word, text in texts.items() if text}
