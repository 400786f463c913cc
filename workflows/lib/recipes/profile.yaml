name: profile
description: Trace one command, with no workflow written

params:
  command:
    type: string
    help: The command, as for a shell. It runs in the current folder
  name:
    default: command
    help: Its name in the results
  tracing:
    type: map
    default: {}
    help: Options for the tracers, by tracer
  env:
    type: map
    default: {}
    help: Variables for it, besides the caller's paths and device selector
  oneapi:
    type: path
    default: null
    help: The oneAPI install that it was built with
  sycl:
    type: path
    default: null
    help: The DPC++ build that it was built with

vars:
  # The command should find its libraries and its device as it does in the caller's shell.
  passed_on: [HOME, LD_LIBRARY_PATH, OCL_ICD_FILENAMES, ONEAPI_DEVICE_SELECTOR]
  callers_variables: ${{ env | items | selectattr(0, 'in', vars.passed_on) | map('join', '=') | list }}

steps:
  oneapi:
    lazy: true
    uses: flow:oneapi
    with:
      oneapi: ${{ params.oneapi }}
      sycl: ${{ params.sycl }}

  caller:
    exports: >-
      export PATH=${{ env.PATH }}:"$PATH"
      ${{ params.env | flags('{}={}') }}
      ${{ vars.callers_variables }}

  command:
    activate:
      - caller
      - ${{ 'oneapi' if params.oneapi or params.sycl }}
    dir: ${{ env.PWD }}
    measure:
      name: ${{ params.name }}
      run: ${{ params.command | raw }}
      warmup: 0
      repeat: 1
      gate: false
      trace: ${{ params.tracing }}

  report:
    report: {}

trace:
  mode: exclusive
  tracers: [flamegraph]
