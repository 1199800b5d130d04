"""The tables of truth: published ones that join the SAROS maps, and our own."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path

from models.vertebrae import POSITION_MM


def read_rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def by_case(table: Path, column: str) -> dict[str, float]:
    """One column by SAROS case, where it is filled in."""
    return {row["saros_id"]: float(row[column]) for row in read_rows(table) if row[column]}


def weights_kg(data: Path) -> dict[str, float]:
    return by_case(data / "tables" / "tcga-lihc-height-weight.csv", "weight_kg")


def model_labelled_contrast() -> dict[str, str]:
    """Our own reading of the corpus, by SeriesInstanceUID: `present` or `absent`."""
    rows = read_rows(Path(__file__).parent / "model_labelled_contrast.csv")
    return {row["series_uid"]: row["contrast"] for row in rows}


def read_centres(data: Path, key: str = "saros_id") -> dict[str, dict[str, float]]:
    """The z of each vertebral body, by the VID table's column `key`."""
    centres: dict[str, dict[str, float]] = defaultdict(dict)
    with gzip.open(data / "tables" / "vertebra-centres.csv.gz", "rt", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row[key] and row["level"] in POSITION_MM:
                centres[row[key]][row["level"]] = float(row["z"])
    return dict(centres)
