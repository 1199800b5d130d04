"""The stored format."""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import SecretStr

from service.errors import HabitusError
from service.node.folder import DataFolder
from service.node.ledger.database import Ledger
from service.node.ledger.schema import metadata
from tests.node.mocks import scripted_pacs
from tests.node.support import finish, look, process, report

# Five synthetic studies, written with the stand-in analysis and one destination called `pacs`.
# It stands for folders in the field, so it is never made again.
FIRST_FORMAT = Path(__file__).with_name("data-folder-0001.tar.gz")


def test_the_migrations_give_the_schema(run_node, database_url):
    with run_node(database_url=database_url) as node, node.ledger.read() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_a_data_folder_of_the_first_format_carries_on(run_node, tmp_path):
    with tarfile.open(FIRST_FORMAT) as archive:
        archive.extractall(tmp_path / "data", filter="data")
    with scripted_pacs() as pacs:
        target = {"type": "dicom", "ae_title": "PACS", "host": "127.0.0.1", "port": pacs.port}
        with run_node(destinations={"pacs": target}, keep_images_hours=876_000) as node:
            assert finish(node, "receiving").state == finish(node, "owed").state == "done"
            assert len(pacs.offered) == 4
            assert look(node, "failed").state == "failed"
            assert process(node, "expired", [4]).state == "incomplete"
            before = look(node, "done")
            assert before.flagged
            [reference] = report(process(node, "done")).PredecessorDocumentsSequence
            assert reference.ReferencedSOPInstanceUID == report(before).SOPInstanceUID


def test_a_ledger_from_a_newer_release_is_refused(run_node):
    with run_node() as node, node.ledger.write() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(HabitusError, match="newer Habitus"), run_node():
        pass


def test_a_damaged_ledger_is_named(run_node):
    with run_node() as node:
        process(node, "a")
    node.folder.ledger.write_text("not a database, and long enough to be read as one" * 9)
    with pytest.raises(HabitusError, match="The ledger failed"), run_node():
        pass


def test_two_data_folders_cannot_share_a_database(run_node, postgres, tmp_path):
    url = postgres.new_database()
    with (
        run_node(database_url=url),
        pytest.raises(HabitusError, match="belongs to the data folder"),
        run_node(database_url=url, data_dir=tmp_path / "other"),
    ):
        pass


@pytest.mark.parametrize("url", ["made-up", "mysql://me:made-up@127.0.0.1/habitus"])
def test_another_kind_of_url_is_refused_without_repeating_it(tmp_path, url):
    with (
        pytest.raises(HabitusError, match="must look like") as fault,
        closing(Ledger(DataFolder(tmp_path), SecretStr(url))),
    ):
        pass
    assert "made-up" not in str(fault.value)
