"""`doctor --call-model`. It spends and journals, so it never goes through agentd."""

from msgspec.structs import replace

from agentctl.core.errors import AgentctlError
from agentctl.learn.learner import Learner
from agentctl.model.budget import REVIEW_TASK
from agentctl.model.call import ask_text
from agentctl.runtimes import used_runtimes_of
from agentctl.store.environment import for_job
from agentctl.verbs.health_rows import CheckRow

# The model command knows these tasks, and between them they use both of the agent's models.
_TASKS = {REVIEW_TASK: "skill_model", "compose": "cron_model"}
_PROMPT = 'This is a test of the connection. Reply with {"candidates": []} and nothing else.'


def try_each(learner: Learner) -> list[CheckRow]:
    # A review has its session's key. Here, as under cron, `env_file` stands in for that.
    learner.home = replace(learner.home, env=for_job(learner.home.env))
    learner.backs_off, agent, rows = False, learner.home.agent, []
    for runtime in used_runtimes_of(learner.home):
        for task, key in _TASKS.items():
            message = f"the `{key}` of {runtime.name} answered"
            row = CheckRow(agent=agent, check="model", result="ok", message=message)
            try:
                ask_text(learner, runtime.name, task, _PROMPT)
            except AgentctlError as error:
                row.result, row.message = "fail", f"the `{key}` did not answer: {error.message}"
                row.fix = error.hint.replace(" AGENT ", f" {agent} ")
            rows.append(row)
    return rows
