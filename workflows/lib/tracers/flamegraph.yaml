description: Sampled stacks from perf, as folded stacks and an interactive flame graph
params:
  rate: {default: 997, help: Samples a second}
  call_graph: {default: fp, choices: [fp, dwarf, lbr], help: "`dwarf` needs no frame pointers, and is much slower"}
  event: {type: string, default: null, help: "What to sample. Default: cycles, or the software clock where there are no counters"}
steps:
  perf: {lazy: true, uses: "flow:perf"}
  tracer:
    lazy: true
    tracer:
      wrap: >-
        ${{ steps.perf.out }}/bin/perf record --quiet --no-buildid --no-buildid-cache --no-bpf-event -o ${{ capture.scratch }}/perf.data
        -k monotonic -F ${{ options.rate }} --call-graph ${{ options.call_graph }} ${{ ['-e', options.event] if options.event else [] }} --
      direct: true  # perf record passes a crash on, and a shell would show in the graph.
      files: {.out: perf-script, .folded: raw, .svg: raw}
      finish: |
        unset LD_LIBRARY_PATH  # The program's libraries are not for perf and flow.
        prefix=${{ capture.prefix }}
        samples() { ${{ steps.perf.out }}/bin/perf script --no-inline -i ${{ capture.scratch }}/perf.data "$@" > "$prefix.out"; }
        regions=$(sed -nE 's/^flow region: ([0-9.]+,[0-9.]+)\r?$/\1/p' ${{ capture.stdout }} | sort -n | paste -sd ' ')
        [ -z "$regions" ] || samples --time "$regions"
        [ -s "$prefix.out" ] || { echo 'The flame graph is of the whole run.'; samples; }
        [ -s "$prefix.out" ] || { echo 'The program ended before perf took a sample. Give it more work, or raise `rate`.' >&2; exit 1; }
        flow trace export "$prefix.out" --from perf-script --format folded -o "$prefix.folded"
        flow trace export "$prefix.out" --from perf-script --format svg --title ${{ capture.benchmark }} -o "$prefix.svg"
