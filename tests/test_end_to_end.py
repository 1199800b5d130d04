"""A real PACS forwards a real study to the node, and gets the results back."""

import highdicom
import numpy as np
import pytest
from pydicom import dcmread

import dicom_sr
from tests.peers import NodeProcess, Orthanc, free_port, wait_until
from tests.validators import assert_valid


def test_orthanc_gets_an_sr_and_a_seg_in_the_study_that_it_forwarded(data, tmp_path):
    files = sorted((data / "series" / "abdomen-ct").iterdir())
    source, port = dcmread(files[0]), free_port()
    with Orthanc(tmp_path / "pacs", node_port=port, forward=True) as pacs:
        node = NodeProcess(
            tmp_path / "node", port=port, send_to=[pacs.address], quiet_seconds=5, workers=1
        )

        def fetch(modality):
            query = {"Modality": modality, "StudyInstanceUID": source.StudyInstanceUID}
            (instance,) = wait_until(lambda: pacs.find(**query), f"the {modality}")
            return pacs.download(instance, tmp_path / f"{modality}.dcm")

        with node:
            pacs.upload(*files)
            assert node.wait(source.StudyInstanceUID).state == "done"
            sr, seg = fetch("SR"), fetch("SEG")
            (study,) = node.studies()
    assert_valid(sr)
    assert_valid(seg)
    assert source.PatientID not in node.log

    result = dicom_sr.read_sr(dcmread(sr))
    assert result == dicom_sr.from_json((study.result_dir / "result.json").read_bytes())
    weight, l3 = result.series[0].checks["weight"], result.series[0].composition.l3
    assert (weight.verdict, weight.header, result.flagged) == ("missing", None, False)
    assert weight.low < weight.estimate < weight.high

    # The SEG's masks, laid on the source image at L3, give the SR's numbers.
    image = next(one for one in map(dcmread, files) if one.ImagePositionPatient[2] == l3.z_mm)
    masks = highdicom.seg.segread(seg).get_pixels_by_source_instance([image.SOPInstanceUID])[0]
    areas_cm2 = masks.sum((0, 1)) * np.prod(image.PixelSpacing) / 100
    reported = [l3.muscle_area_cm2, l3.sat_area_cm2, l3.vat_area_cm2, l3.muscular_fat_area_cm2]
    assert areas_cm2 == pytest.approx(reported, abs=0.051)
    hu = image.pixel_array * image.RescaleSlope + image.RescaleIntercept
    assert hu[masks[..., 0] > 0].mean() == pytest.approx(l3.muscle_density_hu, abs=0.051)
