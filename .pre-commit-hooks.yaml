- id: agentctl-doctor
  name: agentctl doctor
  description: Checks the repository's agents, registry and flows, and not your personal agents.
  entry: agentctl doctor --project
  language: python
  pass_filenames: false
  # A deleted agent is in no list of files, and is what most often breaks a flow.
  always_run: true

- id: agentctl-check
  name: agentctl check
  description: Checks the flows that a commit changes.
  entry: agentctl check
  language: python
  files: \.flow$
  require_serial: true
