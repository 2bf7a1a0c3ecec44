# A team of two on this machine, with a skill and a memory from the library:
#   sudo agentctl apply -f manifests/library.yaml
schema: 1
defaults:
  runtime: claude
  labels: {team: billing}
agents:
  ada:
  scout: {runtime: pi}
library:
  money-in-cents:
    # Relative to this file. For git, give a URL, with `ref` and `path`.
    source: skills/money-in-cents.md
    labels: {team: billing}
  release-notes:
    source: skills/release-notes
    labels: {team: billing}
    # One of the two tries it. Delete this line to give it to both.
    canary: 1
