# Runs a flow workflow as a job. Its callers decide when, and what its token may do.
name: flow

on:
  workflow_call:
    inputs:
      workflow: {type: string, default: flow.yaml, description: "A file in the repository, or flow:NAME"}
      steps: {type: string, description: "Steps or patterns to run, one a line"}
      params: {type: string, description: "One name=value a line, or a JSON object"}
      preset: {type: string, description: "The workflow's param `preset`"}
      label: {type: string, description: "The label of this run's line of history"}
      baseline: {type: string, description: "The label whose history the gate compares with"}
      base: {type: string, description: "A revision to measure side by side with this one"}
      trace: {type: string, description: "off, inclusive or exclusive"}
      tracers: {type: string, description: "Tracers, with commas between them"}
      runner: {type: string, default: ubuntu-latest, description: "A runner's label, or a JSON list of labels"}
      results-branch: {type: string, default: flow-results, description: "The branch that keeps history"}
      save-history: {type: boolean, default: true, description: "Whether to add this run to that branch"}
      cache: {type: string, default: ci, description: "Where flow's cache is kept: ci or runner"}
      name: {type: string, default: flow, description: "Tells this job's artifact, cache and comment from others"}
      flow-repository: {type: string, default: "", description: "Where flow is, as OWNER/NAME. Else the variable FLOW_REPOSITORY"}
      flow-ref: {type: string, default: "", description: "flow's revision. Else the variable FLOW_REF, or the default branch"}
    secrets:
      flow-token: {required: false, description: "Reads flow's repository, if that is private"}

jobs:
  run:
    runs-on: ${{ startsWith(inputs.runner, '[') && fromJSON(inputs.runner) || inputs.runner }}
    steps:
      - name: Check that flow's repository is named
        if: ${{ !inputs.flow-repository && !vars.FLOW_REPOSITORY }}
        run: |
          echo "::error::Set the repository variable FLOW_REPOSITORY to OWNER/NAME of flow's repository."
          exit 2

      - uses: actions/checkout@v6
        with:
          fetch-depth: ${{ inputs.base && '0' || '1' }}
          persist-credentials: false

      - name: Check out flow
        uses: actions/checkout@v6
        with:
          repository: ${{ inputs.flow-repository || vars.FLOW_REPOSITORY }}
          ref: ${{ inputs.flow-ref || vars.FLOW_REF }}
          token: ${{ secrets.flow-token || github.token }}
          path: .flow-ci
          persist-credentials: false

      # Only the action may stay in the workspace, or a step's `inputs` would match flow's own files.
      - name: Move flow out of the workspace
        run: |
          mv .flow-ci "$RUNNER_TEMP/flow-source"
          mkdir .flow-ci
          cp "$RUNNER_TEMP/flow-source/.github/actions/run/action.yml" .flow-ci

      - uses: ./.flow-ci
        env:
          FLOW_CI_ROOT: ${{ runner.temp }}/flow-source
        with:
          workflow: ${{ inputs.workflow }}
          steps: ${{ inputs.steps }}
          params: ${{ inputs.params }}
          preset: ${{ inputs.preset }}
          label: ${{ inputs.label }}
          baseline: ${{ inputs.baseline }}
          base: ${{ inputs.base }}
          trace: ${{ inputs.trace }}
          tracers: ${{ inputs.tracers }}
          results-branch: ${{ inputs.results-branch }}
          save-history: ${{ inputs.save-history }}
          cache: ${{ inputs.cache }}
          name: ${{ inputs.name }}
