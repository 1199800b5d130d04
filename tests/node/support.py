"""Small helpers around a node that runs in the test's own process."""

from contextlib import contextmanager

from pydicom import dcmread, uid
from pynetdicom import AE, build_context

from service.node.ledger import reports
from service.node.wire import reserve_answers
from tests.node.images import image, make_uid
from tests.peers import DEADLINE_SECONDS, LOOPBACK, wait_until


def associate(port, *contexts, calling="MODALITY", called="HABITUS", **options):
    ae = AE(calling)
    ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = DEADLINE_SECONDS
    proposed = contexts or [build_context(uid.CTImageStorage, uid.ExplicitVRLittleEndian)]
    association = ae.associate(LOOPBACK, port, list(proposed), ae_title=called, **options)
    reserve_answers(association)
    return association


@contextmanager
def connected(port, *contexts, **options):
    association = associate(port, *contexts, **options)
    assert association.is_established
    try:
        yield association
    finally:
        association.release()


def store(association, dataset):
    return association.send_c_store(dataset).Status


def send(node, study, numbers=(1, 2, 3), calling="MODALITY", **values):
    with connected(node.port, calling=calling) as association:
        for number in numbers:
            assert store(association, image(study, number, **values)) == 0


def finish(node, study):
    return node.wait(make_uid(study), DEADLINE_SECONDS)


def process(node, study, numbers=(1, 2, 3), **values):
    send(node, study, numbers, **values)
    return finish(node, study)


def look(node, study):
    with node.ledger.read() as db:
        return reports.find(db, node.folder, make_uid(study))[0]


def until(node, study, condition):
    return wait_until(lambda: condition(found := look(node, study)) and found, f"study {study}")


def spooled(node):
    return sorted(node.folder.spool.glob("*/*.dcm"))


def report(study):
    return dcmread(study.result_dir / "sr.dcm")
