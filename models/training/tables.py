"""The tables of truth: published ones that join the SAROS maps, and our own."""

import csv
import gzip
from collections import defaultdict
from pathlib import Path

from models.vertebrae import NAMES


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
    """The z of each vertebral body in the Pancreas-CT scans, by the VID table's column `key`.

    The table names each of these one too high, so they are renamed: its T12 bears no ribs, and the
    sacrum lies where its L5 would. The model card gives the evidence. The table's other scans have
    no SAROS map, and none of them is in the corpus.
    """
    below = dict(zip(NAMES[1:], NAMES, strict=False))
    centres: dict[str, dict[str, float]] = defaultdict(dict)
    with gzip.open(data / "tables" / "vertebra-centres.csv.gz", "rt", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row["dataset"] == "Pancreas-CT" and row[key] and row["level"] in below:
                centres[row[key]][below[row["level"]]] = float(row["z"])
    return dict(centres)
