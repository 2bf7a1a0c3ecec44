# This machine and two others. Enrol each of them once, then apply:
#   sudo agentctl hosts enrol build-1 --address build-1.example.com
#   sudo agentctl apply -f manifests/three-hosts.yaml
schema: 1
defaults:
  runtime: claude
  workspace: ~/work
  daily_tokens: 500000
hosts:
  build-1:
    address: build-1.example.com
  lab:
    # Behind a jump host, which ssh_config describes.
    address: lab.example.com
    transport: openssh
agents:
  keeper:
    admin: true
  ada:
    host: build-1
    labels: {team: billing}
  grace:
    host: build-1
    labels: {team: billing}
    dream_schedule: "0 4 * * *"
  scout:
    host: lab
    runtime: pi
    model: anthropic/claude-haiku-4-5
    labels: {team: search}
