"""A real MR study and an imported model, through the commands that a site runs."""

import csv

from pydicom import dcmread

import dicom_sr
from models.published.importer import import_model
from tests.commands.running import habitus
from tests.peers import NodeProcess, StoreScp, storescu
from tests.published import checkpoints
from tests.validators import assert_valid


def test_the_node_and_the_audit_flag_the_same_mr_weight(data, root, tmp_path):
    study = data / "series" / "abdomen-mr"
    files = sorted(study.iterdir())
    source = dcmread(files[0])
    folder = checkpoints.body_stats_folder(tmp_path / "mr", "mr", says={}, crop_size=[32] * 3)
    with (
        StoreScp(tmp_path / "pacs") as pacs,
        NodeProcess(tmp_path / "node", send_to=[pacs.address], quiet_seconds=1, workers=1) as node,
    ):
        model = import_model("body-stats", folder, root)
        storescu(node.port, *files)
        assert node.wait(source.StudyInstanceUID).state == "done"
    [report] = (one for one in pacs.files() if dcmread(one).Modality == "SR")
    assert_valid(report)
    [series] = dicom_sr.read_sr(dcmread(report)).series
    assert {check.model.version for check in series.checks.values()} == {model.id.version}
    weight = series.checks["weight"]
    assert (weight.verdict, weight.estimate) == ("implausible", 80)
    assert weight.header == source.PatientWeight

    habitus("audit", study, "--out", tmp_path / "audit", "--workers", 1)
    [row] = csv.DictReader((tmp_path / "audit/series.csv").read_text("utf-8-sig").splitlines())
    assert row["weight_verdict"] == weight.verdict
    assert float(row["weight_estimate_kg"]) == weight.estimate
    assert row["mr_sequence_estimate"] == series.checks["mr_sequence"].estimate
    assert row["models"] == f"{model.name} {model.id.version}"
    assert (tmp_path / "audit/report.html").exists()
