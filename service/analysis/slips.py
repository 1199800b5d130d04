"""Names for the usual ways in which a weight or height is typed wrongly."""

from service.imaging.header import Header

ADULT_HEIGHT_M = (1.2, 2.3)
_HUMAN_HEIGHT_M = (0.2, 2.6)
_POUNDS_PER_KG = 2.20462
_SWAPPED = "Weight and height look swapped"


def _is_height(value: float | None, per_metre: float) -> bool:
    return value is not None and ADULT_HEIGHT_M[0] <= value / per_metre <= ADULT_HEIGHT_M[1]


def weight_slip(header: Header, low_kg: float, high_kg: float) -> str | None:
    """The slip that would bring the header's weight into the interval."""

    def fits(kg: float | None) -> bool:
        return kg is not None and low_kg <= kg <= high_kg

    weight = header.weight or 0.0
    if fits(header.size) and (_is_height(weight, 1) or _is_height(weight, 100)):
        return _SWAPPED
    slips = {
        "Looks like pounds": weight / _POUNDS_PER_KG,
        "Looks like grams": weight / 1000,
        "Looks like a misplaced decimal point": weight / 10 if weight > high_kg else weight * 10,
    }
    return next((slip for slip, kg in slips.items() if fits(kg)), None)


def height_slip(header: Header) -> str | None:
    """Why PatientSize, which is in metres, cannot be anyone's height."""
    size = header.size
    if size is None or _HUMAN_HEIGHT_M[0] <= size <= _HUMAN_HEIGHT_M[1]:
        return None
    if _is_height(header.weight, 1) and 30 <= size <= 250:
        return _SWAPPED
    if _is_height(size, 39.37) and _is_height(header.weight, 100):
        return "Looks like inches, or like a weight with the two fields swapped"
    for unit, per_metre in {
        "centimetres": 100,
        "inches": 39.37,
        "feet": 3.281,
        "millimetres": 1000,
    }.items():
        if _is_height(size, per_metre):
            return f"Looks like {unit}; the field is in metres"
    return "Outside the human range"
