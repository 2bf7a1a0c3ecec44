import os
import shutil
import subprocess

import msgspec
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from agentctl.cli.render import prometheus
from agentctl.core.problems import Problem
from agentctl.health import tails
from agentctl.health.places import Places
from agentctl.store.jobs import jobs_path
from agentctl.store.ledger.roster import Member
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import Contradiction, Fault, StatusRow
from tests.support.jobs import be_refused, get_stuck, ran, schedule
from tests.support.sandbox import REPO
from tests.support.system import require

RULES = REPO / "packaging/prometheus/agentctl-alerts.yml"
LABELS = {"team": 'a"} 1\\', "cost-center": "1", "a-b": "2", "a.b": "3", "a_b": "4", "host": "5"}
PLACES = Places("here", {"self": Member("self", host="lab", labels=LABELS)})


def parsed(text):
    return {
        (sample.name, *(it for key, it in sample.labels.items() if key != "host")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_a_real_parser_reads_the_agents_state(box, past):
    past.call(0.2, tokens=700, error="401")
    past.call(0.1, tokens=50, error="401")
    samples = parsed(box.run("status", "--prometheus").stdout)
    assert samples["agentctl_up", "self"] == samples["agentctl_health", "self", "broken"] == 1
    assert samples["agentctl_fault", "self", "model_failing"] == 1
    assert samples["agentctl_fault", "self", "hook_silent"] == 0
    assert samples["agentctl_spent", "self", "tokens"] == 750
    assert ("agentctl_last_timestamp_seconds", "self", "dream") in samples
    assert ("agentctl_last_timestamp_seconds", "self", "review") not in samples


def test_label_values_stay_values(box, past):
    name = 'a"} 1\nagentctl_up{agent="b\\n\\'
    answer = msgspec.convert(box.ask("status"), Answer[StatusRow])
    answer.items[0].agent = name
    answer.errors += [Problem("far", name, "down", "wait"), Problem("far", "\r\x1b", "down", "")]
    samples = parsed("\n".join(prometheus.lines(answer, Places("here"))) + "\n")
    assert {key[1]: it for key, it in samples.items() if key[0] == "agentctl_up"} == {
        name: 1,
        "far": 0,
    }
    assert samples["agentctl_query_error", "far", name] == 1
    assert samples["agentctl_query_error", "far", r"\r\x1b"] == 1


def test_a_failure_prints_no_metrics(box):
    done = box.run("status", "nobody", "--prometheus")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.fixture
def promtool(tmp_path):
    require(program := shutil.which("promtool"), "promtool: run .ci/install-promtool")

    def run(*words, input=None):
        options = {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}, "encoding": "utf-8"}
        done = subprocess.run([program, *words], input=input, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def asked(box):
    return msgspec.convert(box.ask("status"), Answer[StatusRow])


def metrics(answer):
    return "\n".join(prometheus.lines(answer, PLACES)) + "\n"


def samples_in(text):
    return [it for family in text_string_to_metric_families(text) for it in family.samples]


def test_each_series_of_an_agent_has_its_host_and_its_labels_under_valid_names(box, past, promtool):
    schedule(box.home, triage="* * * * *")
    ran(box.home, "triage", 1)
    be_refused(box)
    answer = asked(box)
    answer.errors.append(Problem("other", "timeout", "down", "wait"))
    promtool("check", "metrics", input=metrics(answer))
    samples = samples_in(metrics(answer))
    assert {it.labels["host"] for it in samples if it.labels.get("agent") == "other"} == {"here"}
    for labels in (it.labels for it in samples if it.labels.get("agent") == "self"):
        own = {key: value for key, value in labels.items() if key.startswith("label_")}
        assert (labels["host"], sorted(own.values())) == ("lab", sorted(LABELS.values()))
        assert (own["label_cost_center"], own["label_a_b"], "job" in labels) == ("1", "4", False)


def test_a_lone_machine_is_named_by_itself(box):
    assert (
        f'agentctl_up{{agent="self",host="{os.uname().nodename}"}} 1'
        in box.run("status", "--prometheus").stdout
    )


def test_each_alert_fires_for_its_own_trouble_and_for_no_other(box, past, promtool, tmp_path):
    """Each case is what `status` printed, held for four days."""
    schedule(box.home, days=0, triage="* * * * *")
    cases = [(None, metrics(asked(box)))]

    def trouble(alert, make):
        shutil.copytree(box.home, before := tmp_path / alert)
        make()
        cases.append((alert, metrics(asked(box))))
        shutil.rmtree(box.home)
        shutil.copytree(before, box.home)

    def row_with(alert, change):
        change(answer := asked(box), answer.items[0])
        cases.append((alert, metrics(answer)))

    trouble("AgentJobFailing", lambda: ran(box.home, "triage", 1, "failed", "why"))
    trouble("AgentJobOverdue", lambda: schedule(box.home, triage="* * * * *"))
    trouble("AgentSessionStuck", lambda: get_stuck(box))
    trouble("AgentRefusedByItsProvider", lambda: be_refused(box))
    trouble("AgentRateLimited", lambda: be_refused(box, "API Error: 429"))
    trouble("AgentAnswersInPart", lambda: jobs_path(box.home).write_text("{"))
    fault = Fault(code="hook_silent", message="", fix="")
    said = (Contradiction(name="a", candidate="c", has_draft=False),)
    down = {"items": [], "errors": [Problem("self", "timeout", "down", "wait")]}
    row_with("AgentNotLearning", lambda _, row: row.faults.append(fault))
    row_with("AgentNearItsBudget", lambda _, row: setattr(row.budget, "calls", 10**6))
    row_with("AgentWaitsForAPerson", lambda _, row: setattr(row.waiting, "staged", 1))
    row_with("AgentFollowsAContradictedLesson", lambda _, row: setattr(row, "contradicted", said))
    cases.append(("AgentNotAnswering", metrics(msgspec.structs.replace(asked(box), **down))))
    cases.append(("AgentctlStatusIsOld", cases[0][1]))

    groups = yaml.safe_load(RULES.read_text())["groups"]
    assert {it["alert"] for group in groups for it in group["rules"]} == dict(cases[1:]).keys()
    tests = [rule_test(*case) for case in cases]
    document = {"rule_files": [str(RULES)], "evaluation_interval": "1h", "tests": tests}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(document))
    promtool("check", "rules", str(RULES))
    promtool("test", "rules", "tests.yml")


def test_one_rate_limit_is_forgotten_before_it_can_alert(promtool, tmp_path):
    # With the five minutes until the metrics are written again.
    minutes = tails.LASTS["rate_limit"] // 60 + 5
    series = {
        "series": 'agentctl_provider_refusing{cause="rate_limit"}',
        "values": f"1+0x{minutes}",
    }
    quiet = {"alertname": "AgentRateLimited", "eval_time": f"{minutes}m", "exp_alerts": []}
    test = {"interval": "1m", "input_series": [series], "alert_rule_test": [quiet]}
    (tmp_path / "one.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", "one.yml")


def rule_test(alert, text):
    series = dict(it.rsplit(" ", 1) for it in text.splitlines() if not it.startswith("#"))
    values = {name: f"{value}+0x96" for name, value in series.items()}
    is_old = alert == "AgentctlStatusIsOld"
    values["agentctl_status_timestamp_seconds"] = f"0+{0 if is_old else 3600}x96"
    labels = "" if is_old else ',host="lab",label_cost_center="1"'
    firing = {
        "expr": 'count by (alertname, host, label_cost_center) (ALERTS{alertstate="firing"})',
        "eval_time": "4d",
        "exp_samples": [{"labels": f'{{alertname="{alert}"{labels}}}', "value": 1}] * bool(alert),
    }
    return {
        "interval": "1h",
        "input_series": [{"series": name, "values": it} for name, it in values.items()],
        "promql_expr_test": [firing],
    }
