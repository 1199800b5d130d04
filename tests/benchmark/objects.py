"""Writing, reading and delivering the SR and the SEG, in a process that has its imports."""

from contextlib import ExitStack
from itertools import count

import highdicom
from pydicom import dcmread

import dicom_sr
from service.analysis.settings import AnalysisSettings
from service.analysis.study import analyze_study, examine_study
from service.node.delivery.choice import transport_for
from service.node.delivery.transport import Parcel
from service.node.peers import (
    DicomDestination,
    DicomWebDestination,
    FolderDestination,
    WebhookDestination,
)
from tests.benchmark.inputs import ABDOMEN, emptied, thin_slices
from tests.benchmark.timing import median_call, show
from tests.node.mocks import scripted_web
from tests.peers import Orthanc, StoreScp

_PROVENANCE = dicom_sr.Provenance("benchmark", "0")


def _time_objects(series, all_slices, folder):
    settings = AnalysisSettings(all_slices=all_slices)
    findings, sources = examine_study(sorted(series.iterdir()), settings)
    measured = findings.best.measured
    frames, labels = findings.best.volume.to_source(measured.labels)
    frames = [dicom_sr.SourceFrame(frame.dataset, frame.frame_number) for frame in frames]
    made = {}

    def write_seg():
        made["seg"] = dicom_sr.build_seg(frames, labels, measured.composition, _PROVENANCE)
        made["seg"].save_as(folder / "seg.dcm")

    def write_sr():
        sr = dicom_sr.build_sr(
            findings.result, sources, _PROVENANCE, seg=made["seg"], l3_frame=frames[0]
        )
        sr.save_as(folder / "sr.dcm")

    def read_sr():
        assert dicom_sr.read_sr(dcmread(folder / "sr.dcm")) == findings.result

    def read_seg():
        seg = highdicom.seg.segread(folder / "seg.dcm", lazy_frame_retrieval=True)
        seg.get_pixels_by_source_instance([frames[len(frames) // 2].dataset.SOPInstanceUID])

    for name, step in {
        "Write the SEG": write_seg,
        "Write the SR": write_sr,
        "Read the SR": read_sr,
        "Open the SEG with highdicom and read a slice": read_seg,
    }.items():
        show(f"{name}, {len(frames)} slices", median_call(step))


def write_and_read(work):
    (folder := work / "objects").mkdir(exist_ok=True)
    _time_objects(ABDOMEN, False, folder)
    _time_objects(thin_slices(work), True, folder)


def _send(destination, files, numbers):
    with transport_for(destination, "HABITUS").connect() as send:
        number = next(numbers)
        for kind in destination.objects:
            send(Parcel(files[kind], "study", number))


def deliver(work):
    """One result of the 170 slices, from opening the connection to closing it."""
    folder = work / "objects"
    output = analyze_study(sorted(ABDOMEN.iterdir()), folder, AnalysisSettings())
    files = {**output.objects, "json": folder / "result.json"}
    (shared := emptied(work / "delivered")).mkdir()
    with ExitStack() as stack:
        storescp = stack.enter_context(StoreScp(emptied(work / "pacs")))
        orthanc = stack.enter_context(
            Orthanc(emptied(work / "orthanc"), dicomweb=True, OverwriteInstances=True)
        )
        webhook = stack.enter_context(scripted_web())
        for name, destination in {
            "C-STORE to storescp": DicomDestination.from_address(storescp.address),
            "C-STORE to Orthanc": DicomDestination.from_address(orthanc.address),
            "STOW-RS to Orthanc": DicomWebDestination(url=f"{orthanc.url}/dicom-web"),
            "webhook, result.json only": WebhookDestination(url=webhook.url),
            "copying to a folder": FolderDestination(path=shared),
        }.items():
            show(f"Deliver by {name}", median_call(_send, destination, files, count(1)))
