"""Audits that the node runs by itself, such as each night for the day before."""

import re
import threading
from concurrent.futures import Executor
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from apscheduler.triggers.cron import CronTrigger

from service.audit.folder import AuditFolder
from service.audit.hours import parse_weekdays
from service.audit.options import Audit, AuditOptions, ScheduledAudit
from service.logs import describe, log

if TYPE_CHECKING:
    from apscheduler.job import Job
    from apscheduler.schedulers.base import BaseScheduler

    from service.settings import Settings

_PERIOD = re.compile(r"(\d{4}-\d\d-\d\d)_(\d{4}-\d\d-\d\d)")
_ONE_DAY = timedelta(days=1)


def add_audit(
    scheduler: "BaseScheduler",
    name: str,
    audit: ScheduledAudit,
    settings: "Settings",
    stop: threading.Event,
    executor: Executor | None = None,
) -> "Job":
    """Schedule an audit. Set `stop` before shutting the scheduler down, or that waits for it.

    Without an `executor`, each run starts worker processes of its own.
    """
    weekdays = ",".join(map(str, sorted(parse_weekdays(audit.weekdays))))
    trigger = CronTrigger(
        day_of_week=weekdays,
        hour=audit.at.hour,
        minute=audit.at.minute,
        second=audit.at.second,
        timezone=audit.at.tzinfo,
    )
    return scheduler.add_job(
        run_due,
        trigger,
        args=[name, audit, settings, stop],
        kwargs={"executor": executor},
        id=f"audit {name}",
        coalesce=True,
        max_instances=1,
        misfire_grace_time=None,
    )


def due(audit: ScheduledAudit, today: date) -> list[Audit]:
    """The runs that were cut short, and one for the days that no run has covered."""
    periods = sorted(
        (date.fromisoformat(match[1]), date.fromisoformat(match[2]))
        for folder in audit.out.glob("*_*")
        if (match := _PERIOD.fullmatch(folder.name))
    )
    first = max((last + _ONE_DAY for _, last in periods), default=today - audit.days * _ONE_DAY)
    if first < today:
        periods.append((first, today - _ONE_DAY))
    shared: dict[str, Any] = {name: getattr(audit, name) for name in AuditOptions.model_fields}
    del shared["out"]
    runs = (
        Audit(**shared, out=audit.out / f"{first}_{last}", first_day=first, last_day=last)
        for first, last in periods
    )
    return [run for run in runs if not AuditFolder(run.out).is_finished()]


def run_due(
    name: str, audit: ScheduledAudit, settings: "Settings", stop: threading.Event, **options: Any
) -> None:
    """Run what is due, and log how it went. `options` go to `run_audit`."""
    from service.audit.pace import StoppedError
    from service.audit.run import run_audit

    try:
        runs = due(audit, date.today())
    except (OSError, ValueError) as error:
        log.error("audit_failed", audit=name, reason=describe(error))
        return
    for run in runs:
        names = {"audit": name, "days": run.out.name}
        try:
            log.info("audit_started", **names)
            summary = run_audit(run, settings, stop=stop, **options)
        except StoppedError:
            log.info("audit_interrupted", **names)
            return
        except Exception as error:
            log.error("audit_failed", **names, reason=describe(error))
        else:
            write = log.warning if summary.search.gaps else log.info
            write(
                "audit_finished",
                **names,
                studies=summary.studies,
                flagged=summary.flagged,
                failed=summary.failed,
                search_gaps=len(summary.search.gaps),
            )
