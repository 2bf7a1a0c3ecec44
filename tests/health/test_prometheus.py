import re

import msgspec
import yaml
from prometheus_client.parser import text_string_to_metric_families

from agentctl.cli.render import prometheus
from agentctl.core.problems import Problem
from agentctl.verbs.answer import Answer
from agentctl.verbs.health_rows import StatusRow
from tests.support.sandbox import REPO


def parsed(text):
    return {
        (sample.name, *sample.labels.values()): sample.value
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
    samples = parsed("\n".join(prometheus.lines(answer)) + "\n")
    assert {key[1]: it for key, it in samples.items() if key[0] == "agentctl_up"} == {
        name: 1,
        "far": 0,
    }
    assert samples["agentctl_query_error", "far", name] == 1
    assert samples["agentctl_query_error", "far", r"\r\x1b"] == 1


def test_a_failure_prints_no_metrics(box):
    done = box.run("status", "nobody", "--prometheus")
    assert (done.returncode, done.stdout) == (2, "")


def test_the_documented_alerts_use_only_metrics_that_exist(box, past):
    page = (REPO / "docs/monitoring.md").read_text()
    [group] = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"agentctl_\w+", rule["expr"])}
    families = text_string_to_metric_families(box.run("status", "--prometheus").stdout)
    assert used and used <= {family.name for family in families}
