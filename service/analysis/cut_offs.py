"""Published limits for low muscle mass and density at L3. None applies unless it is asked for."""

from dataclasses import dataclass
from enum import StrEnum

from dicom_sr.results import SliceMeasures


class CutOffs(StrEnum):
    DERSTINE_2018 = "derstine-2018"
    VAN_DER_WERF_2018 = "van-der-werf-2018"
    PRADO_2008 = "prado-2008"


@dataclass(frozen=True)
class _Limits:
    """Each is for men, then women. The density limit holds for unenhanced scans only."""

    source: str
    smi_cm2_m2: tuple[float, float]
    unenhanced_hu: tuple[float, float] | None = None


_LIMITS = {
    CutOffs.DERSTINE_2018: _Limits("Derstine 2018", (45.4, 34.4), (38.5, 34.3)),
    CutOffs.VAN_DER_WERF_2018: _Limits("van der Werf 2018", (41.6, 32.0)),
    CutOffs.PRADO_2008: _Limits("Prado 2008", (52.4, 38.5)),
}


def compare(l3: SliceMeasures, name: CutOffs, sex: str | None, unenhanced: bool) -> list[str]:
    """One sentence for each limit: how the slice compares, or why it was not compared."""
    limits = _LIMITS[name]
    if sex not in ("M", "F"):
        return [f"The {limits.source} cut-offs were not applied: the header's sex is not usable"]
    which, group = (0, "men") if sex == "M" else (1, "women")

    def sentence(measure: str, value: float | None, limit: float, unit: str) -> str:
        cut_off = f"the {limits.source} cut-off for {group} ({limit} {unit})"
        if value is None:
            return f"{measure} was not measured, so {cut_off} was not applied"
        return f"{measure} is {'below' if value < limit else 'not below'} {cut_off}"

    notes = [sentence("SMI", l3.smi_cm2_m2, limits.smi_cm2_m2[which], "cm2/m2")]
    if limits.unenhanced_hu and unenhanced:
        notes.append(
            sentence("Muscle density", l3.muscle_density_hu, limits.unenhanced_hu[which], "HU")
        )
    elif limits.unenhanced_hu:
        notes.append(f"The {limits.source} density cut-off is only for scans seen to be unenhanced")
    return notes
