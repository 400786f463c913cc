description: Kernel submission, USM allocation, copies, a stream triad and a reduction, on any SYCL device

params:
  oneapi:
    type: step
    help: The compiler, like flow:oneapi
  device:
    type: step
    help: Where to run, like flow:sycl-device
  source:
    type: step
    default: null
    help: A checkout of flow, to build the suite as it is there
  size:
    default: full
    choices: [small, full, long]
    help: "`small` only shows that it works; `long` takes samples enough for an A/B"

vars:
  small: ${{ params.size == 'small' }}
  # Each program's first argument: how often one process repeats its work.
  rounds:
    submit: ${{ 20 if vars.small else 300 }}
    usm: ${{ 50 if vars.small else 1500 }}
    copy: ${{ 3 if vars.small else 30 }}
    triad: ${{ 3 if vars.small else 20 }}
    reduce: ${{ 3 if vars.small else 20 }}
  # How many processes are measured, by size.
  repeats:
    small: 2
    full:
      min: 5
      precision: 2%
      budget: 3s
    long:
      min: 12
      precision: 2%
      budget: 10s
  suites_folder: ${{ steps.source.out ~ '/workflows/lib/suites' if params.source else '.' }}

defaults:
  tags: [quick, sycl]
  timeout: 10m
  measure:
    warmup: 0  # Each process warms itself up.
    repeat: ${{ vars.repeats[params.size] }}
    series:
      size: ${{ 'small' if vars.small }}
    parse:
      regex: '^result (?P<name>\w+): (?P<value>\S+) (?P<unit>\S+)'

steps:
  oneapi:
    lazy: true
    uses: flow:oneapi

  device:
    lazy: true
    uses: flow:sycl-device
    with:
      oneapi: oneapi

  build:
    lazy: true
    matrix:
      program: [submit, usm, copy, triad, reduce]
    activate: [oneapi]
    inputs: ${{ [] if params.source else ['quick/harness.hpp', 'quick/' ~ matrix.program ~ '.cpp'] }}
    run: >-
      "$CXX" -fsycl -O2 -fno-omit-frame-pointer -o ${{ out }}/${{ matrix.program }}
      ${{ vars.suites_folder }}/quick/${{ matrix.program }}.cpp
    outputs:
      - ${{ matrix.program }}

  submit:
    description: Time per kernel to submit a batch of 100 tiny kernels and wait for it
    activate: [device]
    matrix:
      queue: [in-order, out-of-order]
    measure:
      group: submit
      run: >-
        ${{ steps.build.at(program='submit').out }}/submit
        ${{ 100 if traced else vars.rounds.submit }} ${{ matrix.queue }}

  usm:
    description: Time to allocate and free one block of unified shared memory
    activate: [device]
    matrix:
      kind: [device, shared]
    measure:
      group: usm
      run: >-
        ${{ steps.build.at(program='usm').out }}/usm
        ${{ 500 if traced else vars.rounds.usm }} ${{ matrix.kind }}

  copy:
    description: Bandwidth of a 64 MiB copy between pinned host memory and the device
    activate: [device]
    matrix:
      direction: [to-device, to-host]
    measure:
      group: copy
      run: ${{ steps.build.at(program='copy').out }}/copy ${{ vars.rounds.copy }} ${{ matrix.direction }}

  triad:
    description: Memory bandwidth of a = b + 3c over three arrays of 64 MiB
    activate: [device]
    measure:
      run: ${{ steps.build.at(program='triad').out }}/triad ${{ vars.rounds.triad }}

  reduce:
    description: Bandwidth of summing 16 MiB with sycl::reduction
    activate: [device]
    measure:
      run: ${{ steps.build.at(program='reduce').out }}/reduce ${{ vars.rounds.reduce }}
