"""Any result that the types allow, with awkward text and numbers."""

from hypothesis import strategies as st

from dicom_sr import (
    CHECKS,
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
    Verdict,
)
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES

texts = st.text(max_size=12) | st.sampled_from(
    ["", " ", "a ", '"a"', '"a" b', '""', "a\\b", "a\nb", "a\0", "181", "M", "soft", "present", "é"]
)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, 82.4, -412.5])
maybe_text, maybe_number = st.none() | texts, st.none() | numbers
notes = st.lists(texts, max_size=2).map(tuple)
models = st.builds(Model, texts, texts)

checks = st.builds(
    Check,
    verdict=st.sampled_from(Verdict),
    header=maybe_number | texts,
    estimate=maybe_number | texts,
    low=maybe_number,
    high=maybe_number,
    unit=maybe_text | st.sampled_from(["kg", "cm", "years", "HU"]),
    confidence=maybe_number,
    reason=maybe_text,
    model=st.none() | models,
)
slices = st.builds(
    SliceMeasures,
    z_mm=numbers,
    height_m=maybe_number,
    height_source=maybe_text,
    notes=notes,
    **{measure.field: maybe_number for measure in SLICE_MEASURES},
)
ranges = st.builds(
    RangeMeasures,
    t12_z_mm=numbers,
    l4_z_mm=numbers,
    notes=notes,
    **{measure.field: maybe_number for measure in RANGE_MEASURES},
)
compositions = st.builds(
    Composition,
    l3=st.none() | slices,
    t12_l4=st.none() | ranges,
    reason=maybe_text,
    muscular_fat=st.sampled_from(MuscularFat),
    levels_z_mm=st.dictionaries(st.sampled_from(["T12", "L3", "S1"]) | texts, numbers, max_size=3),
    tissue_model=models,
    level_model=models,
)
sizes = st.builds(
    BodySize, bmi_kg_m2=numbers, bsa_m2=numbers, weight_source=texts, height_source=texts
)
series = st.builds(
    SeriesResult,
    series_uid=st.sampled_from(["2.25.200", "2.25.201", "1.02.3"]) | texts,
    status=st.sampled_from(Status),
    reason=maybe_text,
    modality=st.sampled_from(["CT", "MR"]) | maybe_text,
    number=st.none() | st.integers(),
    description=maybe_text,
    notes=notes,
    checks=st.dictionaries(st.sampled_from(list(CHECKS)), checks, max_size=4),
    body_size=st.none() | sizes,
    composition=st.none() | compositions,
)
results = st.builds(
    StudyResult,
    schema=st.integers(1, 3),
    study_uid=st.just("2.25.100"),
    series=st.lists(series, max_size=3).map(tuple),
    notes=notes,
)
