"""The names that `dicom_sr` itself offers."""

from dicom_sr.checks import CHECKS, CheckKind
from dicom_sr.codes import STANDARD_TITLE
from dicom_sr.errors import ForeignReportError, ResultError
from dicom_sr.panel import Panel
from dicom_sr.picture import summary_picture
from dicom_sr.provenance import Provenance, is_own
from dicom_sr.result_json import from_json, to_json
from dicom_sr.results import (
    BodySize,
    Check,
    Composition,
    Model,
    MuscularFat,
    RangeMeasures,
    SeriesResult,
    SliceMeasures,
    Status,
    StudyResult,
    Tissue,
    Verdict,
)
from dicom_sr.seg import build_seg
from dicom_sr.sources import SourceFrame
from dicom_sr.sr_reader import read_sr
from dicom_sr.sr_writer import build_sr
from dicom_sr.summary import build_summary
from dicom_sr.wording import DISCLAIMER, describe_check, describe_flags

__all__ = [
    "CHECKS",
    "DISCLAIMER",
    "STANDARD_TITLE",
    "BodySize",
    "Check",
    "CheckKind",
    "Composition",
    "ForeignReportError",
    "Model",
    "MuscularFat",
    "Panel",
    "Provenance",
    "RangeMeasures",
    "ResultError",
    "SeriesResult",
    "SliceMeasures",
    "SourceFrame",
    "Status",
    "StudyResult",
    "Tissue",
    "Verdict",
    "build_seg",
    "build_sr",
    "build_summary",
    "describe_check",
    "describe_flags",
    "from_json",
    "is_own",
    "read_sr",
    "summary_picture",
    "to_json",
]
