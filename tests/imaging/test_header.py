import pytest
from pydicom import Dataset

from service.imaging.header import Header, read_header
from service.imaging.kernels import Vendor
from tests.dicom_factory import edited, multi_frame
from tests.imaging.phantom import scan, stack_of


def header(**tags):
    typed = {key: value.encode() for key, value in tags.items()}
    return read_header(edited([Dataset()], **typed))


def test_an_empty_header_claims_nothing():
    assert header() == Header()


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        ("70.5", 70.5),
        (" 70,5", 70.5),
        ("70500", 70500),
        ("154 lb", 154),
        ("7.05e+01", 70.5),
        ("1.78", 1.78),
        *[(nothing, None) for nothing in ("", "0", "0.000", "-1", "nan", "1e999", "5'10", "?")],
    ],
)
def test_weight_and_size_are_parsed_but_not_corrected(typed, number):
    claims = header(PatientWeight=typed, PatientSize=typed)
    assert (claims.weight, claims.size) == (number, number)


@pytest.mark.parametrize(("typed", "sex"), [("m", "M"), ("F ", "F"), ("O", "O"), ("", None)])
def test_sex(typed, sex):
    assert header(PatientSex=typed).sex == sex


@pytest.mark.parametrize(
    ("age", "birth", "years"),
    [
        ("045Y", "19500101", 45),
        ("45", "", 45),
        ("45y", "", 45),
        ("018M", "", 1.5),
        ("026W", "", 0.5),
        ("010D", "", 0.03),
        ("000Y", "", None),
        ("999Y", "", None),
        ("999Y", "19600701", 50),
        ("", "1960.07.01", 50),
        ("", "00000000", None),
        ("", "19000101", None),
        ("", "20100701", None),
        ("", "20300101", None),
    ],
)
def test_age(age, birth, years):
    claims = header(PatientAge=age, PatientBirthDate=birth, StudyDate="20100701")
    assert claims.age_years == pytest.approx(years, abs=0.01)


@pytest.mark.parametrize(
    ("manufacturer", "kernel", "vendor", "kind"),
    [
        ("SIEMENS", "B30f", Vendor.SIEMENS, "soft"),
        ("Siemens Healthineers", "Br38f\\3", Vendor.SIEMENS, "soft"),
        ("SIEMENS", "I70f\\2", Vendor.SIEMENS, "sharp"),
        ("SIEMENS", "Bl57d", Vendor.SIEMENS, "sharp"),
        ("SIEMENS", "B45f", Vendor.SIEMENS, None),
        ("SIEMENS", "H50s", Vendor.SIEMENS, None),
        ("SIEMENS", "59 .10.AB50", Vendor.SIEMENS, None),
        ("GE MEDICAL SYSTEMS", "Standard", Vendor.GE, "soft"),
        ("GE MEDICAL SYSTEMS", "BONEPLUS", Vendor.GE, "sharp"),
        ("GE MEDICAL SYSTEMS", "DETAIL", Vendor.GE, None),
        ("Philips", "B", Vendor.PHILIPS, "soft"),
        ("Philips", "YC", Vendor.PHILIPS, "sharp"),
        ("Philips", "D", Vendor.PHILIPS, None),
        ("TOSHIBA", "FC07", Vendor.CANON, "soft"),
        ("Canon Medical Systems", "FC52", Vendor.CANON, "sharp"),
        ("TOSHIBA", "FC17", Vendor.CANON, None),
        ("UIH", "B_SOFT_B", Vendor.UNITED_IMAGING, "soft"),
        ("United Imaging", "B_VSHARP_C", Vendor.UNITED_IMAGING, "sharp"),
        ("", "B70f", Vendor.SIEMENS, "sharp"),
        ("", "STANDARD", Vendor.GE, "soft"),
        ("", "LUNG", None, "sharp"),
        ("", "B", None, None),
        ("Generic Imaging", "STANDARD", None, None),
    ],
)
def test_kernel_and_vendor(manufacturer, kernel, vendor, kind):
    claims = header(Manufacturer=manufacturer, ConvolutionKernel=kernel)
    assert (claims.vendor, claims.kernel_class) == (vendor, kind)
    assert claims.kernel == kernel.split("\\")[0]


@pytest.mark.parametrize(
    ("agent", "route", "claim"),
    [
        ("APPLIED", "", True),
        ("NON IONIC", "IV", True),
        ("GASTRO & OMNI", "Oral & IV", True),
        ("NONE", "", False),
        ("No", "IV", False),
        ("oral, no IV", "", False),
        ("900ML READI-CAT", "", None),
        ("OMNI", "Oral", None),
        ("&", "Oral & IV", None),
        ("", "IV", None),
        ("N/A", "", None),
    ],
)
def test_contrast_means_an_injection(agent, route, claim):
    assert header(ContrastBolusAgent=agent, ContrastBolusRoute=route).contrast_agent is claim


def test_values_that_vary_along_the_scan():
    frames = edited(
        [Dataset()] * 3,
        XRayTubeCurrent=lambda index: (100, 400, 150)[index],
        ConvolutionKernel=lambda index: ("B30f", "B30f", "B70f")[index],
        KVP=120,
    )
    assert read_header(frames) == Header(tube_current_ma=150, kvp=120)


def test_claims_in_functional_groups(tmp_path):
    [dataset] = multi_frame(scan(PatientWeight=b"70,5", BodyPartExamined="ABDOMEN"))
    exposure, route, agent = Dataset(), Dataset(), Dataset()
    exposure.XRayTubeCurrentInmA = 212.5
    route.CodeMeaning = "Intravenous route"
    agent.ContrastBolusAdministrationRouteSequence = [route]
    dataset.SharedFunctionalGroupsSequence[0].CTExposureSequence = [exposure]
    dataset.ContrastBolusAgentSequence = [agent]
    claims = stack_of([dataset], tmp_path).header
    assert (claims.kernel, claims.kvp, claims.tube_current_ma) == ("B30f", 120, 212.5)
    assert (claims.weight, claims.contrast_agent, claims.body_part) == (70.5, True, "ABDOMEN")
