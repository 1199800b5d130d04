"""The private codes as a Markdown table: `python -m dicom_sr.code_table`."""

from collections.abc import Iterator, Mapping

from pydicom.sr.coding import Code

from dicom_sr import codes
from dicom_sr.checks import CHECKS


def all_codes() -> Iterator[Code]:
    """Every code that the package defines, in the order of its definition."""
    holders = [*vars(codes).values()]
    for kind in CHECKS.values():
        holders += [kind.concept, kind.values]
    for holder in holders:
        values = holder.values() if isinstance(holder, Mapping) else [holder]
        yield from (value for value in values if isinstance(value, Code))


def code_table() -> str:
    private = [code for code in all_codes() if code.scheme_designator == codes.SCHEME]
    rows = [f"| `{code.value}` | {code.meaning} |" for code in private]
    return "\n".join(["| Code value | Meaning |", "|---|---|", *rows])


if __name__ == "__main__":
    print(code_table())
