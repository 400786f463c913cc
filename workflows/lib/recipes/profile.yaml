name: profile
description: Trace one command, with no workflow written
params:
  command: {type: string, help: "The command, as for a shell. It runs in the current folder"}
  name: {default: command, help: Its name in the results}
  tracing: {type: map, default: {}, help: "Options for the tracers, by tracer"}
  env: {type: map, default: {}, help: "Variables for it, besides the caller's paths and device selector"}
  oneapi: {type: path, default: null, help: The oneAPI install that it was built with}
  sycl: {type: path, default: null, help: The DPC++ build that it was built with}
steps:
  oneapi: {lazy: true, uses: "flow:oneapi", with: {oneapi: "${{ params.oneapi }}", sycl: "${{ params.sycl }}"}}
  caller:
    exports: >-
      export PATH=${{ env.PATH }}:"$PATH" ${{ params.env | flags('{}={}') }}
      ${{ env | items | selectattr(0, 'in', ['HOME', 'LD_LIBRARY_PATH', 'OCL_ICD_FILENAMES', 'ONEAPI_DEVICE_SELECTOR']) | map('join', '=') | list }}
  command:
    activate: [caller, "${{ 'oneapi' if params.oneapi or params.sycl else none }}"]
    dir: ${{ env.PWD }}
    measure: {name: "${{ params.name }}", run: "${{ params.command | raw }}", warmup: 0, repeat: 1, gate: false, trace: "${{ params.tracing }}"}
  report: {report: {}}
trace: {mode: exclusive, tracers: [flamegraph]}
