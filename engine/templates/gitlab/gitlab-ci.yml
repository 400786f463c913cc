include:
  - local: .gitlab/flow.yml
    inputs:
      workflow: flow.yaml
      # A shared runner is noisy. Give the tags of one of your own here.
      runner: []
