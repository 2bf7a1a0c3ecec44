"""The report's figures of one agent's own work: what it cost, and how its jobs ran."""

from collections.abc import Mapping, Sequence

from agentctl.health.facts import Facts
from agentctl.verbs import usage
from agentctl.verbs.health_rows import JobState
from agentctl.verbs.jobs import all_runs
from agentctl.verbs.queries import Usage
from agentctl.verbs.report_rows import MAX_PROJECTS, JobHistory, WorkSpend
from agentctl.verbs.usage_rows import UsageRow


def work_spend(facts: Facts, since: str) -> WorkSpend:
    # Apart, since an error that another part has met would not be added again.
    home, problems = facts.home, facts.problems.aside()
    tallies = list(usage.tallies(home, Usage(since=since), problems))

    def by(key: str) -> list[UsageRow]:
        rows = usage.grouped(home, tallies, Usage(by=(key,), redact=facts.redacts), problems)
        return sorted(rows, key=lambda it: (it.priced_usd, it.output_tokens), reverse=True)

    spend = WorkSpend(
        total=next(iter(by("agent")), UsageRow(agent=home.agent, cost_usd=0)),
        days=sorted(by("day"), key=lambda it: str(it.day)),
        projects=by("project")[:MAX_PROJECTS],
        models=by("model"),
        jobs=[it for it in by("job") if it.job],
        is_partial=bool(problems.errors),
    )
    for problem in problems.all:
        facts.problems.add(problem)
    return spend


def job_histories(facts: Facts, jobs: Sequence[JobState], since: str) -> list[JobHistory]:
    histories: Mapping[tuple[str, str], JobHistory] = {
        (it.scheduler, it.job): JobHistory(job=it.job, scheduler=it.scheduler) for it in jobs
    }
    with facts.problems.until_timeout():
        for scheduler, run in all_runs(facts.home, facts.problems):
            history = histories.get((scheduler, facts.shown(run.job)))
            if history and run.started >= since and (run.has_failed or run.status == "ok"):
                days, date = history.failed if run.has_failed else history.ok, run.started[:10]
                days[date] = days.get(date, 0) + 1 + run.folded
    return list(histories.values())
