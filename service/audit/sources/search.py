"""Finds every study of an archive that caps its answers, whether or not it says so.

The widest query comes first, so its answer is either everything or as long as the cap. Any answer
of that length is doubted, and its query is split: by date, then by time, then by the start of the
patient ID. No other key is sent, because archives apply some, such as the modality, after the cap.
"""

import re
import statistics
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

from service.audit.sources.archive import Answer
from service.audit.studies import STUDY_FACTS, Facts, day_of
from service.errors import HabitusError

STUDY_KEYS = dict.fromkeys(
    (
        *STUDY_FACTS,
        "StudyTime",
        "ModalitiesInStudy",
        "NumberOfStudyRelatedSeries",
        "NumberOfStudyRelatedInstances",
    ),
    "",
)

_ONE_DAY = timedelta(days=1)
_EARLY, _LATE = date(1980, 1, 1), date(2100, 1, 1)
_DAY_SECONDS = 86400
# Without the comma, at which QIDO-RS splits a list.
_ID_CHARACTERS = {*string.ascii_letters, *string.digits, *string.punctuation, " "} - {","}
_NOT_LITERAL = set("*?\\")
_LOOSE = "_%[ "
# Fewer studies than this, all at one moment, are not taken as the sign of an unannounced cap.
_LEAST_SILENT_CAP = 50
# Looking for undated studies takes about a hundred queries for each capful of studies.
_MOST_CAPFULS_SWEPT = 100
# More than it takes to narrow a century down to a second.
_MOST_REFUSALS_IN_A_ROW = 50


@dataclass(frozen=True)
class _Query:
    first: date | None = None
    last: date | None = None
    seconds: tuple[int, int] | None = None
    patient: str = ""

    def holds(self, day: date) -> bool:
        return (self.first or day) <= day <= (self.last or day)

    def keys(self) -> dict[str, str]:
        days = [day.isoformat().replace("-", "") if day else "" for day in (self.first, self.last)]
        return STUDY_KEYS | {
            "StudyDate": days[0] if days[0] == days[1] else "-".join(days),
            "StudyTime": "-".join(map(_clock, self.seconds or ())),
            "PatientID": self.patient,
        }


class Search:
    """Yields each study at least once. Afterwards, `gaps` says where studies may be missing."""

    def __init__(
        self, find: Callable[[Mapping[str, str]], Answer], first: date | None, last: date | None
    ) -> None:
        self.gaps: list[str] = []
        self.notes: list[str] = []
        self._find, self._widest = find, _Query(first, last)
        self._first_uids: set[str | None] | None = None
        self._capped = False
        self._settled = 0
        self._refusals = 0
        self._crowded: list[tuple[_Query, bool]] = []

    def __iter__(self) -> Iterator[Facts]:
        widest = self._ask(self._widest)
        yield from widest.matches
        if not self._is_full(widest):
            return
        yield from self._by_date(widest)
        undated = any(day_of(match) is None for match in widest.matches)
        if self._widest == _Query() and (self._capped or undated):
            if undated or self._settled <= _MOST_CAPFULS_SWEPT * self._cap:
                self._crowded.append((self._widest, False))
            else:
                self.notes.append(
                    "The archive caps its answers, so it was searched by date. "
                    "A study that has no date cannot be found that way."
                )
        if self._capped or self._cap >= _LEAST_SILENT_CAP:
            for query, unsearched in dict(self._crowded[::-1]).items():
                yield from self._by_patient(query, unsearched)

    @property
    def _cap(self) -> int:
        return max(len(self._first_uids or ()), 2)

    def _is_full(self, answer: Answer) -> bool:
        return answer.cut or len(answer.matches) >= self._cap

    def _ask(self, query: _Query) -> Answer:
        answer = self._find(query.keys())
        uids = {match.get("StudyInstanceUID") for match in answer.matches}
        if self._first_uids is None or len(uids) > len(self._first_uids):
            self._capped |= self._first_uids is not None
            self._first_uids = uids
        self._capped |= answer.cut or not uids <= self._first_uids
        self._refusals = self._refusals + 1 if answer.cut and not uids else 0
        if self._refusals > _MOST_REFUSALS_IN_A_ROW:
            raise HabitusError("The PACS refuses every search, however narrow")
        return answer

    def _by_date(self, widest: Answer) -> Iterator[Facts]:
        pending, known = [self._widest], set[date]()
        while pending:
            query = pending.pop()
            answer = widest if query is self._widest else self._ask(query)
            yield from answer.matches
            days = [day for match in answer.matches if (day := day_of(match))]
            known.update(days)
            full = self._is_full(answer)
            ignored = full and not all(map(query.holds, days))
            if ignored or (_is_empty(answer) and any(map(query.holds, known))):
                self._crowded.append((self._widest, True))  # The archive cannot match dates.
                return
            if not full:
                self._settled += len(answer.matches)
            elif query.first and query.first == query.last:
                yield from self._by_time(query, answer)
            elif answer.matches and not days and query != _Query():
                self._crowded.append((self._widest, True))  # Undated studies match any period.
                return
            else:
                pending += _split_days(query, days)

    def _by_time(self, day: _Query, whole: Answer) -> Iterator[Facts]:
        pending, known = [day], set[int]()
        while pending:
            query = pending.pop()
            answer = whole if query is day else self._ask(query)
            yield from answer.matches
            seconds = [_second_of(match) for match in answer.matches]
            low, high = query.seconds or (0, _DAY_SECONDS)
            inside = [second for second in seconds if second is not None and low <= second <= high]
            known.update(inside)
            lost = _is_empty(answer) and any(low < second < high for second in known)
            if not self._is_full(answer) and not lost:
                self._settled += len(seconds)
            elif lost or len(inside) < len(seconds) or high - low <= 1:
                self._crowded.append((day, True))
                return
            else:
                middle = statistics.median_low(inside) if inside else (low + high) // 2
                middle = min(max(middle, low + 1), high - 1)
                # The halves share a second, so that no fraction of one falls between them.
                pending += [replace(day, seconds=half) for half in ((low, middle), (middle, high))]

    def _by_patient(self, period: _Query, unsearched: bool) -> Iterator[Facts]:
        """Unless the period is `unsearched`, only its undated studies can still be missing."""
        pending, complete = [("", self._ask(period))], True
        while pending:
            start, answer = pending.pop()
            ids = _ids(answer)
            if not all(one.casefold().startswith(start.casefold()) for one in ids):
                complete = False  # The archive ignores the ID.
                break
            exact = self._ask(replace(period, patient=start)) if start else Answer(())
            yield from (*answer.matches, *exact.matches)
            # An empty ID starts with nothing, and one patient's studies cannot be told apart.
            stuck = [one for one in answer.matches if "PatientID" not in one]
            stuck += exact.matches if self._is_full(exact) else ()
            complete &= not any(unsearched or day_of(one) is None for one in stuck)

            seen = {one[len(start)] for one in ids if len(one) > len(start)}
            complete &= not seen & _NOT_LITERAL
            full = {}
            for character in sorted((_ID_CHARACTERS | seen) - _NOT_LITERAL):
                if start or character != " ":
                    longer = self._ask(replace(period, patient=f"{start}{character}*"))
                    yield from longer.matches
                    # A study that was just seen must match, or the archive has no wildcards.
                    complete &= not (character in seen and _is_empty(longer))
                    if self._is_full(longer):
                        full[start + character] = longer
            pending += _worth_splitting(full)
        if not complete:
            self.gaps.append(
                f"{_name(period)} may be missing: the archive caps its answers, and the search "
                "could not be narrowed enough by date, time or patient ID. "
                "Raise the cap, or give a list of the studies."
            )


def _is_empty(answer: Answer) -> bool:
    return not (answer.matches or answer.cut)


def _ids(answer: Answer) -> list[str]:
    return [match.get("PatientID", "") for match in answer.matches]


def _worth_splitting(full: Mapping[str, Answer]) -> list[tuple[str, Answer]]:
    """Of the starts whose answers are full, those that are not echoes of another start.

    Archives fill their cap by a loose match that ignores case, or takes some signs as wildcards.
    """
    chosen = {
        start: answer
        for start, answer in full.items()
        if any(one.startswith(start) for one in _ids(answer))
    }
    for start, answer in full.items():
        if start[-1] not in _LOOSE and start.casefold() not in map(str.casefold, chosen):
            chosen[start] = answer
    return list(chosen.items())


def _split_days(query: _Query, days: list[date]) -> list[_Query]:
    """Before, on and after the median day. An open end stays open."""
    if days:
        middle = statistics.median_low(days)
    else:
        # With nothing to go by, halve the years in which CT and MR were stored, and then the rest.
        last = query.last or (date.max if (query.first or date.min) >= _LATE else _LATE)
        first = query.first or (date.min if last <= _EARLY else _EARLY)
        middle = first + (last - first) // 2
    parts = [_Query(middle, middle)]
    if middle > (query.first or date.min):
        parts.append(_Query(query.first, middle - _ONE_DAY))
    if middle < (query.last or date.max):
        parts.append(_Query(middle + _ONE_DAY, query.last))
    return parts


def _second_of(match: Facts) -> int | None:
    time = re.match(r"(\d\d):?(\d\d)?:?(\d\d)?", match.get("StudyTime", ""))
    return time and int(time[1]) * 3600 + int(time[2] or 0) * 60 + int(time[3] or 0)


def _clock(second: int) -> str:
    """The ends of the day are left open."""
    if second in (0, _DAY_SECONDS):
        return ""
    return f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}"


def _name(period: _Query) -> str:
    one_day = period.first and period.first == period.last
    return f"Studies of {period.first}" if one_day else "Studies"
