name: nightly
params:
  url: {type: string}
  night: 0
  compiler: "2026.0"
  broken: false
defaults:
  env: {NIGHT: "${{ params.night }}"}
  measure:
    warmup: 0
    repeat: 7
    traceable: false
    series: {device: cpu}
    parse: {regex: '(?P<name>\w+): (?P<value>\S+) (?P<unit>\S+)'}
steps:
  source:
    git: {url: "${{ params.url }}", ref: main}
  build:
    env: {NIGHT: ""}
    run: |
      cp ${{ steps.source.out }}/* ${{ out }}
      echo version.compiler=${{ params.compiler }} > "$FLOW_VALUES"
      printf '| Binary | Size |\n|--|--:|\n| `bench` | 1.2 MB |\n\n<img src=x> stays text\n' > "$FLOW_SUMMARY"
  submit:
    description: Time to submit one kernel
    tags: [latency]
    matrix: {queue: [in-order, out-of-order]}
    measure:
      group: submit
      traceable: true
      run: bash ${{ steps.build.out }}/bench ${{ matrix.queue }}
  sort:
    measure:
      name: sort<vector<T>> | *"a" & `b`*
      run: bash ${{ steps.build.out }}/bench sort
  copy:
    tags: [memory]
    measure:
      series: {device: gpu}
      run: bash ${{ steps.build.out }}/bench copy
  reduce:
    tags: [memory]
    measure:
      setup: |
        ${{ params.broken }} || exit 0
        printf 'loading <b>kernels</b>\n\033[31mwrong sum\033[0m: ``` \377\n'
        exit 7
      run: bash ${{ steps.build.out }}/bench reduce
  unroll:
    matrix: {by: [one, four]}
    measure:
      compare: by
      run: bash ${{ steps.build.out }}/bench unroll-${{ matrix.by }}
  calls:
    lazy: true
    tracer:
      env: {TRACE_TO: "${{ capture.prefix }}.json"}
      files: {.json: chrome}
  counters:
    lazy: true
    tracer:
      files: {.out: perf-stat}
      finish: cp ${{ steps.build.out }}/counters ${{ capture.prefix }}.out
  gate: {gate: {}}
  report: {report: {}}
retention:
  traces: {last: 2}
