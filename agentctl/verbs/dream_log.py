"""`dream log`: the diary."""

from msgspec.structs import asdict

from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.store.journal.diary import Dream, diary
from agentctl.store.withdrawn import Withdrawn
from agentctl.verbs.queries import DreamLog
from agentctl.verbs.run_rows import DreamRow


def run(home: Home, query: DreamLog, problems: Problems) -> list[DreamRow]:
    dreams = map(Withdrawn(home.path, problems).dream, diary(home.path).read(problems))
    return [dream_row(home.agent, each) for each in dreams if each.started >= (query.since or "")]


def dream_row(agent: str, dream: Dream) -> DreamRow:
    fields = asdict(dream)
    return DreamRow(agent=agent, **{name: fields[name] for name in DreamRow.__struct_fields__[1:]})
