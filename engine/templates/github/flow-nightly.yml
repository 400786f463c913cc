# Measures every night, judges the run against earlier nights, and adds it to the branch flow-results.
name: flow nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: write

jobs:
  nightly:
    uses: ./.github/workflows/flow.yml
    with:
      workflow: flow.yaml
      # A hosted runner is a shared machine, and noisy. Name one of your own here.
      runner: ubuntu-latest
