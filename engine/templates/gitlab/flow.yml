# Runs a flow workflow on a schedule, on request, and for merge requests. Include it from .gitlab-ci.yml.
# The variable FLOW_TOKEN, an access token with the scope `api`, saves history and comments.
spec:
  inputs:
    workflow: {default: flow.yaml, description: "A file in the repository, or flow:NAME"}
    steps: {default: "", description: "Steps or patterns to run, one a line"}
    params: {default: "", description: "One name=value a line, or a JSON object"}
    preset: {default: "", description: "The workflow's param `preset`"}
    label: {default: default, description: "The label of the nightly's line of history"}
    baseline: {default: "", description: "The label whose history the gate compares with, if not that one"}
    trace: {default: "", options: ["", "off", inclusive, exclusive], description: "The trace mode"}
    tracers: {default: "", description: "Tracers, with commas between them"}
    runner: {type: array, default: [], description: "The runner's tags"}
    results-branch: {default: flow-results, description: "The branch that keeps history"}
    cache: {default: ci, options: [ci, runner], description: "Where flow's cache is kept"}
    name: {default: flow, regex: "^[A-Za-z0-9][A-Za-z0-9_.-]*$", description: "Starts the jobs' names"}
    stage: {default: test, description: "The jobs' stage"}
    image: {default: "python:3.12", description: "An image with bash, git and Python 3.11 or later"}
    flow-repository: {default: "", description: "The git URL of flow. Else the variable FLOW_REPOSITORY"}
    flow-ref: {default: "", description: "flow's revision. Else the variable FLOW_REF, or the default branch"}
---
".$[[ inputs.name ]]":
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  tags: $[[ inputs.runner ]]
  needs: []
  # "Run pipeline" can set any of these for one run.
  variables:
    FLOW_CI_WORKFLOW: {value: "$[[ inputs.workflow ]]", expand: false}
    FLOW_CI_STEPS: {value: "$[[ inputs.steps ]]", expand: false}
    FLOW_CI_PARAMS: {value: "$[[ inputs.params ]]", expand: false}
    FLOW_CI_PRESET: {value: "$[[ inputs.preset ]]", expand: false}
    FLOW_CI_LABEL: $[[ inputs.label ]]
    FLOW_CI_BASELINE: $[[ inputs.baseline ]]
    FLOW_CI_TRACE: $[[ inputs.trace ]]
    FLOW_CI_TRACERS: $[[ inputs.tracers ]]
    FLOW_CI_SAVE_HISTORY: "true"
    FLOW_CI_BRANCH: $[[ inputs.results-branch ]]
    FLOW_CI_CACHE: $[[ inputs.cache ]]
    FLOW_CI_CACHE_POLICY: pull-push
    FLOW_CI_NAME: $[[ inputs.name ]]
    FLOW_CI_NIGHTLY_LABEL: $[[ inputs.label ]]
    FLOW_CI_REPOSITORY: $[[ inputs.flow-repository ]]
    FLOW_CI_REF: $[[ inputs.flow-ref ]]
  before_script:
    - |
      repository=${FLOW_CI_REPOSITORY:-${FLOW_REPOSITORY:?set this CI/CD variable to the git URL of flow}}
      mkdir -p .flow-ci
      find .flow-ci -mindepth 1 -maxdepth 1 ! -name cache -exec rm -rf {} +
      # Beside the project, or a step's `inputs` would match flow's own files.
      engine=$CI_PROJECT_DIR.flow
      git -c init.defaultBranch=main init --quiet "$engine"
      git -C "$engine" fetch --quiet --depth=1 -- "$repository" "${FLOW_CI_REF:-${FLOW_REF:-HEAD}}"
      git -C "$engine" checkout --quiet --force FETCH_HEAD
  script:
    - '"$CI_PROJECT_DIR.flow/scripts/ci/gitlab"'
  cache:
    key: $[[ inputs.name ]]
    paths: [.flow-ci/cache/]
    policy: $FLOW_CI_CACHE_POLICY
    when: always
  artifacts:
    when: always
    paths:
      - .flow-ci/summary.md
      - .flow-ci/results/log.jsonl
      - .flow-ci/results/report/
      - .flow-ci/results/traces/
      - .flow-ci/results/published/
      - .flow-ci/run/
    reports:
      junit: .flow-ci/junit.xml

"$[[ inputs.name ]]-nightly":
  extends: ".$[[ inputs.name ]]"
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"

"$[[ inputs.name ]]-manual":
  extends: ".$[[ inputs.name ]]"
  variables:
    FLOW_CI_LABEL: manual
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"

"$[[ inputs.name ]]-merge-request":
  extends: ".$[[ inputs.name ]]"
  interruptible: true
  variables:
    GIT_DEPTH: "0"
    FLOW_CI_BASE: $CI_MERGE_REQUEST_DIFF_BASE_SHA
    FLOW_CI_LABEL: mr-$CI_MERGE_REQUEST_IID
  rules:
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_MERGE_REQUEST_PROJECT_ID
      variables:
        FLOW_CI_CACHE_POLICY: pull
    - if: $CI_MERGE_REQUEST_IID
