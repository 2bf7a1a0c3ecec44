# Three agents on this machine, each the Unix user of its name:
#   sudo agentctl apply -f manifests/one-host.yaml
schema: 1
defaults:
  runtime: claude
  workspace: ~/work
  labels: {env: prod}
agents:
  ada:
    labels: {team: billing}
    skill_model: claude-haiku-4-5
    # Cron has no login shell, so its jobs take their key from this 0600 file.
    env_file: ~/.config/agentctl/keys
    crons:
      - name: triage
        schedule: "0 6 * * 1-5"
        prompt: Read yesterday's failed builds, and write the likely cause of each to TRIAGE.md.
        model: claude-haiku-4-5
  scout:
    runtime: pi
    # With no skill_model, pi reviews on this one.
    model: anthropic/claude-haiku-4-5
    labels: {team: search}
  keeper:
    admin: true
    adopt: review
