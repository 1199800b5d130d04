"""A throwaway node, and the synthetic study's trip to it over the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import uid
from pynetdicom import build_context

from dicom_sr import StudyResult, from_json
from service.demo.study import synthetic_study
from service.errors import HabitusError
from service.node.node import Node
from service.node.peers import DicomDestination
from service.node.requestor import Requestor
from service.settings import Settings
from service.web.server import Dashboard

_TIMEOUT_SECONDS = 120.0


@contextmanager
def demo_node(http_port: int) -> Iterator[tuple[Node, Dashboard]]:
    """It reads none of the user's settings, so no synthetic result can reach a real PACS."""
    with TemporaryDirectory(prefix="habitus-demo-") as folder:
        settings = Settings(
            data_dir=Path(folder),
            port=0,
            http_port=http_port,
            quiet_seconds=0.2,
            workers=1,
            max_attempts=1,
            min_free_mb=100,
        )
        with Node(settings) as node, Dashboard(node) as dashboard:
            yield node, dashboard


def send_study(node: Node) -> tuple[StudyResult, Path]:
    """The study's result and the folder that holds it, once the node has finished."""
    context = build_context(uid.CTImageStorage, uid.ExplicitVRLittleEndian)
    peer = DicomDestination(
        ae_title=node.settings.ae_title,
        host=str(node.settings.host),
        port=node.port,
        timeout_seconds=_TIMEOUT_SECONDS,
    )
    association = Requestor(peer, "DEMO").associate([context])
    try:
        for image in synthetic_study():
            if not association.is_established or association.send_c_store(image).get("Status") != 0:
                raise HabitusError(". ".join(["The node refused an image", *node.problems()]))
    finally:
        association.release()
    study = node.wait(image.StudyInstanceUID)
    if study.result_dir is None:
        raise HabitusError(f"The study is {study.state}: {study.reason}")
    return from_json((study.result_dir / "result.json").read_bytes()), study.result_dir
