"""What an attempt's outcome does to its job, its lane and its provider: functions of data and a time."""

from dataclasses import dataclass

from cpbatch.pool import retry
from cpbatch.pool.lanes import Job, Lane, Stop
from cpbatch.pool.quota import Hold, limit_hold, usage_holds
from cpbatch.records import CLAUDE, Quota, Record

_LOGIN_REFRESH = 2


@dataclass(frozen=True, kw_only=True)
class Limits:
    retries: int | None = None
    max_failures: int = 5
    max_usage: float | None = 90
    max_wait: float = 6 * 3600
    deadline: float | None = None
    max_cost: float | None = None
    allow_overage: bool = False


def heed(lane: Lane, quota: Quota, limits: Limits, seen: float, now: float) -> None:
    for hold in usage_holds(quota, lane.model, seen, limits.max_usage, limits.allow_overage):
        if hold.until > now:
            lane.shut(hold)


def react(lane: Lane, job: Job, record: Record, limits: Limits, started: float, now: float) -> bool:
    """Adjust to an attempt's outcome. Returns whether the job is finished."""
    provider = lane.provider
    if record.quota:
        heed(lane, record.quota, limits, now, now)
    if record.fault == "limit":
        record.status = "pending"
        lane.shut(limit_hold(record.quota, now), limited_at=now)
        provider.first_failure = None
    elif record.fault == "login" and provider.answers and started <= (provider.login_failed_at or now):
        record.status = "pending"  # it may have lost a race to refresh the login, so one probe follows
        provider.login_failed_at = provider.login_failed_at or now
        lane.shut(Hold(now + _LOGIN_REFRESH, "the login failed once"))
    if record.status == "pending":
        job.failures = retry.Failures() if record.fault else job.failures
        lane.queue.appendleft(job)
        return False
    if record.status == "error":
        return _failed(lane, job, record, limits, now)
    if record.cost_usd is None and record.status == "ok" and limits.max_cost is not None:
        provider.halt("budget", "an answer came with no token counts, so --max-cost cannot hold")
    provider.answers += 1
    provider.failures_in_a_row = 0
    provider.throttled_to += 1 / provider.throttled_to
    if started > (provider.login_failed_at or 0):
        provider.login_failed_at = None
    lane.gate.answered(started)
    provider.gate.answered(started)
    return True


def _failed(lane: Lane, job: Job, record: Record, limits: Limits, now: float) -> bool:
    provider, cause = lane.provider, record.error or "unknown cause"
    if record.fault == "model" and provider.name != CLAUDE:
        lane.stop = Stop("model", f"{provider.name}/{lane.model} is skipped: {cause}", provider.name)
        return True
    if record.fault in ("login", "model", "account"):
        provider.halt(record.fault, cause)
        return True
    if record.fault == "unreachable" and not provider.answers:
        provider.halt("account", cause)
        return True
    if record.fault == "throttle":
        provider.throttled_to = max(min(provider.throttled_to, provider.jobs) / 2, 1)
        provider.next_start = max(provider.next_start, now + (record.retry_after or 0))
        if provider.answers > job.answers_seen and limits.retries is None:
            job.failures = retry.Failures()  # others get through, so this is a queue and not an outage
    job.answers_seen = provider.answers
    job.failures.add(record, now)
    if (delay := job.failures.delay(record, now, limits.retries)) is not None:
        provider.first_failure = provider.first_failure or (now, cause)
        last_chance = float("inf") if provider.answers else provider.first_failure[0] + retry.UNPROVEN + 1
        job.not_before = min(now + delay, last_chance)
        provider.next_start = min(provider.next_start, last_chance)
        lane.backing_off.append(job)
        return False
    provider.failures_in_a_row += 1
    if provider.failures_in_a_row >= (provider.max_failures or limits.max_failures):
        provider.halt("failures", f"{provider.failures_in_a_row} calls in a row failed, the last with: {cause}")
    return True
