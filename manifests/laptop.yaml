# One developer, and no root: agentctl apply -f manifests/laptop.yaml
schema: 1
agents:
  self:
    runtime: claude
    # Nothing is written until you have seen it: agentctl candidates self --status staged
    adopt: review
    # A laptop sleeps at night. A run that was missed starts within an hour of waking.
    dream_schedule: "30 12 * * *"
    daily_calls: 40
