description: Counters and top-down metrics from perf stat
params:
  events: {type: list, default: [], help: "Events to count. Default: perf's own choice"}
  metrics: {type: list, default: [], help: "Metrics or groups of them, like TopdownL1"}
steps:
  perf: {lazy: true, uses: "flow:perf"}
  tracer:
    lazy: true
    tracer:
      wrap: >-
        ${{ steps.perf.out }}/bin/perf stat -o ${{ capture.prefix }}.out ${{ ['-e', options.events | join(',')] if options.events else [] }}
        ${{ ['-M', options.metrics | join(',')] if options.metrics else [] }} --
      files: {.out: perf-stat}
      finish: |
        if grep -a '^Cannot find metric or group' ${{ capture.stderr }} >&2; then  # It counts other events instead, and exits with 0.
          echo '`perf list metricgroup` shows those of this CPU. With none, name `events` and read them with `flow trace topdown`.' >&2
          exit 1
        fi
