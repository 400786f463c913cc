description: Level Zero and SYCL calls, kernel times and GPU metrics, from unitrace

params:
  oneapi:
    type: step
    default: null
    help: "The compiler to build it with. Default: flow:oneapi"
  installed:
    type: path
    default: null
    help: A unitrace program, to use instead of building one
  url:
    type: url
    default: https://github.com/intel/pti-gpu.git
    help: Its repository
  ref:
    default: c0c9f0a84d9b820ffc08f85cc01138af9b72a9c6
    help: The revision to build
  gpu:
    type: string
    default: null
    help: The GPU (pvc, bmg, …), where this host does not show it
  call_logging:
    default: false
    help: Log each host call
  host_timing:
    default: true
    help: Sum up host calls
  device_timing:
    default: true
    help: Sum up kernels and copies
  chrome:
    type: list
    default: [sycl, call, kernel]
    help: "What the timeline shows: X for each --chrome-X-logging"
  metrics:
    default: none
    choices: [none, query, sampling, stall]
    help: "How to collect GPU metrics: per kernel, in time, or stalls"
  group:
    default: ComputeBasic
    help: The metric group
  interval:
    default: 50
    help: Microseconds between samples
  device:
    type: int
    default: null
    help: Run on this Level Zero device only
  subdevice:
    type: int
    default: null
    help: Run on this sub-device of it only
  args:
    type: list
    default: []
    help: More arguments for unitrace

vars:
  # One for each kernel driver. At 0, any user may read the GPU's counters.
  paranoid:
    - ${{ sysctl('dev.i915.perf_stream_paranoid') | string }}
    - ${{ sysctl('dev.xe.observation_paranoid') | string }}
  timeline_flags: --chrome-${{ options.chrome | join('-logging --chrome-') }}-logging
  metric_flags:
    none: []
    query: [--metric-query, --group, "${{ options.group }}"]
    sampling: [--metric-sampling, --group, "${{ options.group }}", -i, "${{ options.interval }}"]
    stall: [--stall-sampling, -i, "${{ options.interval }}"]
  subdevice_mask: ${{ options.device or 0 }}.${{ options.subdevice }}

require:
  - that: params.gpu or 'Intel' in host.gpus | join
    message: >-
      unitrace needs an Intel GPU, and this host shows none.
      Use --tracers xpti; or if the steps run elsewhere, name their GPU with `gpu`
  - that: params.metrics == 'none' or params.gpu or '0' in vars.paranoid
    message: >-
      GPU metrics need `sudo sysctl dev.i915.perf_stream_paranoid=0`,
      or `dev.xe.observation_paranoid=0` with the xe driver

steps:
  toolchain:
    lazy: true
    uses: flow:oneapi

  tools:
    lazy: true
    packages: ["cmake <4", ninja, python]

  source:
    lazy: true
    git:
      url: ${{ params.url }}
      ref: ${{ params.ref }}

  build:
    lazy: true
    activate:
      - tools
      - ${{ 'oneapi' if params.oneapi else 'toolchain' }}
    tools: [git]  # It fetches headers and ittapi as it builds.
    cpus: all
    run: |
      export LIBRARY_PATH=$CMPLR_ROOT/lib CMAKE_PREFIX_PATH=$CMPLR_ROOT PYTHONDONTWRITEBYTECODE=1
      cmake -S ${{ steps.source.out }}/tools/unitrace -B build -G Ninja \
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=${{ out }} \
        -DBUILD_WITH_{L0,XPTI,ITT}=1 -DBUILD_WITH_{OPENCL,MPI,OMP,PERFETTO}=0 \
        -DCMAKE_INSTALL_RPATH="$CMPLR_ROOT/lib"
      cmake --build build --parallel ${{ jobs }} --target install
    outputs: [bin/unitrace]

  tracer:
    lazy: true
    tracer:
      wrap:
        - ${{ params.installed or steps.build.out ~ '/bin/unitrace' }}
        - ${{ '--call-logging' if options.call_logging }}
        - ${{ '--host-timing' if options.host_timing }}
        - ${{ '--device-timing' if options.device_timing }}
        - ${{ vars.timeline_flags.split() if options.chrome }}
        - ${{ vars.metric_flags[options.metrics] }}
        - ${{ options.args }}
        # Older versions put `.metrics` at the first dot of the whole path, so with metrics the name is bare.
        - ${{ ['--output', capture.prefix ~ '.out' if options.metrics == 'none' else 'unitrace.out'] }}
        # For timelines, which --output does not move.
        - ${{ ['--output-dir-path', capture.scratch] }}
      env:
        ZE_FLAT_DEVICE_HIERARCHY: ${{ 'COMPOSITE' if options.subdevice is not none }}
        ZE_AFFINITY_MASK: ${{ options.device if options.subdevice is none else vars.subdevice_mask }}
      files:
        .*.out: unitrace
        .*.json: chrome
      finish: |
        shopt -s nullglob globstar
        for file in **/unitrace.*.out; do mv -- "$file" ${{ capture.prefix }}."${file##*unitrace.}"; done
        for file in ${{ capture.scratch }}/*; do mv -- "$file" ${{ capture.prefix }}."${file##*/}"; done
        if ${{ options.metrics != 'none' }} &&
          ! grep -qs 'Metrics ==' ${{ capture.prefix }}.*.out /dev/null; then
          echo 'unitrace recorded no GPU metrics.' \
            '`unitrace --metric-list` shows the groups that this GPU has.' >&2
          exit 1
        fi
