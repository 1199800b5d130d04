"""Which studies and series an audit covers. What a source does not say leaves nothing out."""

from collections.abc import Iterable

from service.audit.options import Audit
from service.audit.studies import Facts, Study, day_of


def admits(audit: Audit, study: Study) -> bool:
    """Only the dates are strict: a study without one lies in no period."""
    if audit.first_day or audit.last_day:
        day = day_of(study.facts)
        if day is None or not (audit.first_day or day) <= day <= (audit.last_day or day):
            return False
    if study.series:
        return admits_any(audit, (series.facts for series in study.series))
    modalities = study.facts.get("ModalitiesInStudy", "").upper()
    return not modalities or any(modality in modalities for modality in audit.modalities)


def admits_any(audit: Audit, series: Iterable[Facts]) -> bool:
    return any(left_out(audit, facts) is None for facts in series)


def left_out(audit: Audit, series: Facts) -> str | None:
    """Why a series is outside the audit."""
    if series.get("Modality", audit.modalities[0]).upper() not in audit.modalities:
        return "Not among the audit's modalities"
    station = series.get("StationName")
    wanted = {name.casefold() for name in audit.stations}
    if wanted and station is not None and station.casefold() not in wanted:
        return "Not among the audit's stations"
    return None
