"""How fast each page answers on a large ledger: python -m tests.web.bench_pages"""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import httpx
import psutil
from pydantic import SecretStr
from sqlalchemy import insert, literal, select

from dicom_sr import CHECKS, Verdict, to_json
from service.node.folder import DataFolder
from service.node.ledger import schema
from service.node.ledger.database import Ledger
from service.node.ledger.studies import searchable
from service.node.ledger.tallies import ANY_CHECK, week_of
from tests.dicom_sr.samples import CHECKED, study_result
from tests.peers import DEADLINE_SECONDS, NodeProcess, postgres

TARGET_MS = 200
DESTINATIONS = ("pacs", "research")
SCANNERS = [f"Phantoms Model {n % 4 + 1} CT{n + 1:02}" for n in range(12)]
DESCRIPTIONS = ("Abdomen and pelvis", "Chest", "Chest, abdomen and pelvis", "Liver, three phases")
PAGES = (
    "/",
    "/?page=1000",
    "/?page=2000",
    "/?q=subject+4711",
    "/?q=synthetic",
    "/?q=nobody",
    "/?q=2.25.50000",
    "/?flag=open",
    "/?flag=none&page=1000",
    "/?check=kernel&flag=confirmed",
    f"/?scanner={SCANNERS[3]}",
    "/?state=done",
    "/?state=attention",
    "/?date_from=2001-01-01&date_to=2001-12-31",
    f"/?q=chest&scanner={SCANNERS[3]}&flag=any&state=done&date_from=2001-01-01",
    "/studies/50000",
    "/corrections",
    "/corrections?page=40",
    "/trends",
    "/trends?weeks=52",
    "/queue",
    "/api/studies",
    "/metrics",
)


def fill(folder, count, database_url=None):
    """Two years of studies on 12 scanners: 4 for each patient, 1 in 10 flagged, 6 objects sent."""
    chance, start = random.Random(1), schema.now() - timedelta(weeks=104)
    studies, flags, reviews, verdicts = [], [], [], defaultdict(Counter)
    for number in range(1, count + 1):
        at, patient = start + timedelta(weeks=104 * number / count), chance.randrange(count // 4)
        labels = {
            "patient_name": f"Synthetic^Subject {patient}",
            "patient_id": f"PID-{patient:06}",
            "accession": f"ACC-{number:07}",
            "description": chance.choice(DESCRIPTIONS),
        }
        scanner, flagged = chance.choice(SCANNERS), chance.random() < 0.1
        decision = chance.choice(list(schema.Decision))
        name = chance.choice(["weight", "weight", "weight", "sex", "kernel"]) if flagged else None
        verdicts[week_of(at), scanner][name] += 1
        studies.append(
            {
                **labels,
                "search": searchable(" ".join(labels.values())),
                "key": f"2.25.{10**38 + number}-{number:016x}",
                "study_uid": f"2.25.{number}",
                "study_date": f"{at:%Y%m%d}",
                "modality": "CT",
                "scanner": scanner,
                "first_received_at": at,
                "last_received_at": at,
                "finished_at": at,
                "state": "undelivered" if number % 5000 == 77 else "done",
                "fingerprint": f"{number:064x}",
                "result_number": 1,
                "flagged": flagged,
                "to_review": flagged and decision == "open",
                "has_images": False,
            }
        )
        if flagged:
            flag = {"study_id": number, "name": name, "decision": decision, "current": True}
            flags.append(flag | {"header": "", "finding": _FINDING, "series_uids": ["2.25.200"]})
        if flagged and decision != "open":
            review = {"flag_id": len(flags), "decision": decision, "reviewed_at": at}
            reviews.append(review | {"note": "Checked against the chart", "reviewer": "QC"})
    with folder.claim(), closing(Ledger(folder, database_url)) as ledger:
        ledger.upgrade()
        (folder.results / "shared").mkdir()
        (folder.results / "shared" / "result.json").write_text(to_json(study_result()))
        with ledger.write() as db:
            for table, rows in (("studies", studies), ("flags", flags), ("reviews", reviews)):
                db.execute(insert(schema.metadata.tables[table]), rows)
            db.execute(insert(schema.tallies), list(_tallies(verdicts)))
            _add_results(db)
            if database_url:
                db.exec_driver_sql("ANALYZE")


_FINDING = asdict(CHECKED["weight"])


def _tallies(flagged_by):
    for (week, scanner), names in flagged_by.items():
        for name in (ANY_CHECK, *CHECKS):
            flagged = names.total() - names[None] if name == ANY_CHECK else names[name]
            other = CHECKED[name].verdict if name in CHECKED else Verdict.NOT_ASSESSED
            other = Verdict.PLAUSIBLE if name in (ANY_CHECK, "weight") else other
            counts = {verdict.value: 0 for verdict in Verdict}
            counts |= {"implausible": flagged, other.value: names.total() - flagged}
            yield {"week": week, "scanner": scanner, "name": name, **counts}


def _add_results(db):
    def copy(table, constants, **columns):
        columns |= {name: literal(value, table.c[name].type) for name, value in constants.items()}
        db.execute(insert(table).from_select(list(columns), select(*columns.values())))

    study, result = schema.studies.c, schema.results.c
    copy(
        schema.results,
        {"number": 1, "folder": "shared", "files": {"json": "result.json"}, "verdicts": {}},
        study_id=study.id,
        identity=study.fingerprint,
        flagged=study.flagged,
        scanner=study.scanner,
        created_at=study.finished_at,
    )
    for destination in DESTINATIONS:
        for kind in ("seg", "summary", "sr"):
            constants = {"destination": destination, "kind": kind, "state": "delivered"}
            times = {"due_at": result.created_at, "finished_at": result.created_at}
            copy(schema.deliveries, constants, result_id=result.id, **times)


def measure(client, process, path, rounds):
    """Each round's milliseconds on the clock, and the server's mean milliseconds of CPU."""
    client.get(path).raise_for_status()
    times, cpu_before = [], sum(process.cpu_times()[:2])
    for _ in range(rounds):
        before = time.perf_counter()
        client.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - before))
    return times, 1000 * (sum(process.cpu_times()[:2]) - cpu_before) / rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(postgres()).new_database() if options.postgres else None
        fill(DataFolder(folder / "data"), 100_000, url and SecretStr(url))
        settings = {"module": "tests.node.serve_stand_in", "workers": 1}
        node = NodeProcess(folder, **settings, **({"database_url": url} if url else {}))
        stack.enter_context(node)
        client = httpx.Client(base_url=node.url, trust_env=False, timeout=DEADLINE_SECONDS)
        client.post("/login", data={"token": node.token})
        print("median  worst    CPU  (ms)")
        slowest = 0
        for path in PAGES:
            times, cpu_ms = measure(client, psutil.Process(node.process.pid), path, options.rounds)
            slowest = max(slowest, statistics.median(times))
            print(f"{statistics.median(times):6.0f} {max(times):6.0f} {cpu_ms:6.0f}  {path}")
    print(f"The slowest median is {slowest:.0f} ms; the target is {TARGET_MS} ms")


if __name__ == "__main__":
    main()
