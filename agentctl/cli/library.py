"""`library ...`: skills and memories for a team."""

import typer

app = typer.Typer()


@app.callback()
def library() -> None:
    """Keep skills and memories for a team. `apply` puts a change in effect.

    $ sudo agentctl library add skills/release-notes -l team=billing
    $ sudo agentctl apply all -l team=billing
    """
