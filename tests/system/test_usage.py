"""`usage` across agents and hosts."""

from tests.support.transcripts import PROJECT, SESSION, line, used

M = 1_000_000


def test_a_fleets_groups_add_up_over_agents_and_hosts(network):
    control, far = network.control, network.add_host("far")
    network.enrol(far)
    late = "2026-03-01T23:30:00.000Z"
    for host, name, team, model, millions in [
        (control, "ada", "billing", "claude-haiku-4-5", 1),
        (far, "bob", "billing", "claude-haiku-4-5", 2),
        (far, "cy", None, "house-7b", 4),
    ]:
        account = host.add_agent(name, labels={"team": team} if team else {})
        reply = used("same-id", output=millions * M, model=model, timestamp=late)
        host.write(f"{PROJECT}/{SESSION}.jsonl", line(reply), account)
        if name == "ada":
            ada = account
    control.start_agentd()

    def usage(*words, fields, **how):
        done = control.run("usage", *words, **how)
        assert done.returncode == 0, done.stderr
        return [tuple(it[field] for field in fields.split()) for it in done.items]

    assert usage("--by", "label:team", fields="agent label:team sessions cost_usd") == [
        ("all", "billing", 2, 15),
        ("all", None, 1, None),
    ]
    # On the far host, the group that is kept is not the only one.
    assert usage("--limit", "1", fields="model output_tokens") == [("claude-haiku-4-5", 3 * M)]
    assert usage("--by", "day", fields="day sessions priced_usd", env={"TZ": "JST-9"}) == [
        ("2026-03-02", 3, 15)
    ]
    assert usage("--by", "agent", fields="agent cost_usd", user=ada) == [("ada", 5)]
    assert control.run("usage", "bob", user=ada).returncode == 3

    far.check("install", "-d", "-m", "1730", "-g", "crontab", "/var/spool/cron/crontabs")
    control.sudo("agents", "set", "cy", "prices.house-7b", "{input: 1, output: 6}")
    assert control.sudo("apply", "cy").json()["errors"] == []

    assert usage("--by", "agent", fields="agent cost_usd") == [("cy", 24), ("bob", 10), ("ada", 5)]
