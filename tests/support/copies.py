"""Library entries, and an apply of just their copies in a sandbox."""

from agentctl.apply.library.run import install
from agentctl.apply.result import ApplyResult
from agentctl.apply.spec import Spec, Wanted
from agentctl.core.home import Home
from agentctl.core.problems import Problems
from agentctl.store.ledger.roster import Member
from agentctl.store.library.content import version_of
from agentctl.store.library.copies import Copy, File


def copy_of(kind, name, about, body, more, project, promoted):
    main = f"---\nname: {name}\ndescription: {about}\n---\n\n{body}\n".encode()
    contents = {f"{kind.upper()}.md": main, **more}
    files = tuple(
        File(path=path, content=it, is_executable=path.endswith(".sh"))
        for path, it in contents.items()
    )
    version = version_of(files, project)
    return Copy(
        name=name, kind=kind, version=version, files=files, project=project, promoted=promoted
    )


def skill(body="Tag it first.", more=(), name="ship-it", project=None, promoted=None):
    return copy_of("skill", name, "Ship a release", body, dict(more), project, promoted)


def memory(body="Never on a Friday.", name="no-fridays", project=None, promoted=None):
    return copy_of("memory", name, "When to deploy", body, {}, project, promoted)


def give(box, *copies, runtime="claude", dry_run=False, is_library_only=False, **word):
    """As an apply does, in this process."""
    spec = Spec(
        member=Member(name="self", runtime=runtime),
        runtimes=[runtime],
        dry_run=dry_run,
        library=Wanted(copies, **word),
        is_library_only=is_library_only,
    )
    home = Home(agent="self", path=box.home, workspace=box.home, env=box.env, runtime=runtime)
    problems = Problems("self")
    changes = list(install(spec, home, problems))
    return ApplyResult(changes=changes, warnings=problems.warnings, errors=problems.errors)
