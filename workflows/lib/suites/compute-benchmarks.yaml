description: Intel's compute-benchmarks, the overheads of SYCL beside those of Unified Runtime and Level Zero

params:
  oneapi:
    type: step
    help: The compiler
  device:
    type: step
    default: null
    help: Where it runs, like flow:sycl-device
  adapter:
    type: string
    default: null
    help: The device's Unified Runtime adapter
  gpu:
    type: string
    default: null
    help: The cases differ on pvc and on bmg
  core:
    default: false
    help: Only the main cases of SubmitKernel
  url:
    type: url
    default: https://github.com/intel/compute-benchmarks.git
  ref: 7c4c6d75af167be816bd969f8d5d0022b13035df

vars:
  # A build for CUDA has no Level Zero programs.
  level_zero: ${{ [] if params.adapter == 'cuda' else ['l0'] }}
  all_apis: ${{ ['syclpreview', 'sycl', 'ur'] + vars.level_zero }}
  ulls_apis: ${{ ['sycl'] + vars.level_zero }}
  torch_apis: ${{ ['syclpreview', 'sycl'] + vars.level_zero }}
  torch_graph_apis: ${{ ['syclpreview', 'sycl'] if params.gpu == 'pvc' else vars.torch_apis }}
  torch_grid: [--KernelWGCount=512, --KernelWGSize=256, --UseEvents=0]

  profilers: [timer, cpuCounter]
  counts_instructions: ${{ matrix.profilerType | default('timer') == 'cpuCounter' }}

  # Every command ends in these: the format that the parser reads, and --AXIS=VALUE for each axis.
  common_flags:
    - --csv
    - --noHeaders
    - ${{ matrix | omit('api', 'name', 'fixed') | flags }}

  # Which cases of SubmitKernel run.
  is_main_case: ${{ not matrix.MeasureCompletion and not matrix.UseEvents and matrix.KernelExecTime == 1 }}
  bmg_kernel_times: ${{ [1] if matrix.Ioq else [1, 200] }}
  kernel_times: ${{ vars.bmg_kernel_times if params.gpu == 'bmg' else [1, 20] }}

  # Which cases of SubmitGraph run. SYCL never emulates a graph; the other APIs do, and may also record one.
  ur_can_record: ${{ matrix.InOrderQueue and params.adapter == 'level_zero_v2' }}
  can_record: ${{ params.gpu != 'pvc' and (matrix.api == 'l0' or vars.ur_can_record) }}
  can_emulate: ${{ 'sycl' not in matrix.api }}
  has_graph: ${{ vars.can_emulate if matrix.EmulateGraphs else 'sycl' in matrix.api or vars.can_record }}

  # The iterations of tests whose cases differ much in length.
  memcpy_iterations: ${{ 10 if matrix.NumThreads > 1 else 40 }}
  finalize_iterations: ${{ 1000 if matrix.graphStructure == 'Llama' else 10000 }}

defaults:
  tags: [compute-benchmarks, sycl, micro]
  measure:
    activate: [oneapi, device, build]
    parse:
      format: compute-benchmarks
      name: ${{ 'instructions' if vars.counts_instructions else 'time' }}
      unit: ${{ 'instr' if vars.counts_instructions }}

steps:
  oneapi:
    lazy: true
    uses: flow:oneapi

  source:
    lazy: true
    git:
      url: ${{ params.url }}
      ref: ${{ params.ref }}
      submodules: true

  build:
    lazy: true
    uses: flow:cmake
    defaults:
      activate: [oneapi]
    with:
      source: source
      options:
        BUILD_SYCL: ON
        BUILD_UR: ON
        ALLOW_WARNINGS: ON
        USE_SYSTEM_LEVEL_ZERO: OFF
        GENERATE_DOCS: OFF
        SYCL_COMPILER_ROOT: $ENV{CMPLR_ROOT}
        CMAKE_PREFIX_PATH: $ENV{CMPLR_ROOT}
        BUILD_SYCL_WITH_CUDA: ${{ 'ON' if params.adapter == 'cuda' }}
        BUILD_L0: ${{ 'OFF' if params.adapter == 'cuda' }}
        BUILD_OCL: ${{ 'OFF' if params.adapter == 'cuda' }}
      outputs: [bin/api_overhead_benchmark_sycl]

  # A traced run does 10 iterations throughout, since a trace records every call.
  SubmitKernel:
    tags: [submit, latency]
    matrix:
      api: ${{ vars.all_apis }}
      Ioq: [0, 1]
      MeasureCompletion: [0, 1]
      UseEvents: [0, 1]
      KernelExecTime: [1, 20, 200]
      profilerType: ${{ vars.profilers }}
      where: vars.is_main_case if params.core else matrix.KernelExecTime in vars.kernel_times
    measure:
      run:
        - api_overhead_benchmark_${{ matrix.api }}
        - --test=SubmitKernel
        - --iterations=${{ 10 if traced else 100000 }}
        - --Profiling=0
        - --NumKernels=10
        - ${{ vars.common_flags }}

  ExecImmCopy:
    if: not params.core
    tags: [memory, latency]
    matrix:
      copy:
        - {ioq: 0, dst: Device}
        - {ioq: 1, dst: Host}
      profilerType: ${{ vars.profilers }}
    measure:
      run:
        - api_overhead_benchmark_sycl
        - --test=ExecImmCopy
        - --iterations=${{ 10 if traced else 100000 }}
        - --IsCopyOnly=1
        - --MeasureCompletionTime=0
        - --src=Device
        - --size=1024
        - --CopyOffload=0
        - ${{ vars.common_flags }}

  UsmMemoryAllocation:
    if: not params.core
    tags: [memory, latency]
    matrix:
      size: [256, 262144]
    measure:
      run:
        - api_overhead_benchmark_ur
        - --test=UsmMemoryAllocation
        - --iterations=${{ 10 if traced else 10000 }}
        - --type=Device
        - --measureMode=Both
        - ${{ vars.common_flags }}

  UsmBatchMemoryAllocation:
    if: not params.core
    tags: [memory, latency]
    matrix:
      size: [256, 16384, 131072]
    measure:
      run:
        - api_overhead_benchmark_ur
        - --test=UsmBatchMemoryAllocation
        - --iterations=${{ 10 if traced else 1000 }}
        - --type=Device
        - --allocationCount=128
        - --measureMode=Both
        - ${{ vars.common_flags }}

  QueueInOrderMemcpy:
    if: not params.core
    tags: [memory, latency]
    matrix:
      sourcePlacement: [Device, Host]
      profilerType: ${{ vars.profilers }}
    measure:
      run:
        - memory_benchmark_sycl
        - --test=QueueInOrderMemcpy
        - --iterations=${{ 10 if traced else 10000 }}
        - --IsCopyOnly=0
        - --destinationPlacement=Device
        - --size=1024
        - --count=100
        - --withCopyOffload=0
        - ${{ vars.common_flags }}

  QueueMemcpy:
    if: not params.core
    tags: [memory, latency]
    matrix:
      profilerType: ${{ vars.profilers }}
    measure:
      run:
        - memory_benchmark_sycl
        - --test=QueueMemcpy
        - --iterations=${{ 10 if traced else 10000 }}
        - --sourcePlacement=Device
        - --destinationPlacement=Device
        - --size=1024
        - ${{ vars.common_flags }}

  MemcpyExecute:
    if: not params.core
    tags: [memory, latency]
    matrix:
      NumThreads: [1, 4]
      UseBarrier: [0, 1]
    measure:
      run:
        - multithread_benchmark_syclpreview
        - --test=MemcpyExecute
        - --iterations=${{ 10 if traced else vars.memcpy_iterations }}
        - --Ioq=1
        - --UseEvents=0
        - --MeasureCompletion=1
        - --UseQueuePerThread=1
        - --AllocSize=1024
        - --NumOpsPerThread=4096
        - --SrcUSM=1
        - --DstUSM=1
        - ${{ vars.common_flags }}

  StreamMemory:
    if: not params.core
    tags: [memory, throughput]
    measure:
      run:
        - memory_benchmark_sycl
        - --test=StreamMemory
        - --iterations=${{ 10 if traced else 10000 }}
        - --type=Triad
        - --size=10240
        - --memory=Device
        - --useEvents=0
        - --contents=Zeros
        - --multiplier=1
        - --vectorSize=1
        - --lws=256
        - ${{ vars.common_flags }}
      parse:
        name: bandwidth

  VectorSum:
    if: not params.core
    tags: [memory, throughput]
    measure:
      run:
        - miscellaneous_benchmark_sycl
        - --test=VectorSum
        - --iterations=${{ 10 if traced else 1000 }}
        - --numberOfElementsX=512
        - --numberOfElementsY=256
        - --numberOfElementsZ=256
        - ${{ vars.common_flags }}
      parse:
        name: bandwidth

  EmptyKernel:
    if: not params.core
    tags: [submit, latency]
    matrix:
      api: ${{ vars.ulls_apis }}
      profilerType: ${{ vars.profilers }}
      exclude:
        - {api: l0, profilerType: cpuCounter}
    measure:
      run:
        - ulls_benchmark_${{ matrix.api }}
        - --test=EmptyKernel
        - --iterations=${{ 10 if traced else 10000 }}
        - --wgs=256
        - --wgc=1000
        - ${{ vars.common_flags }}

  KernelSwitch:
    if: not params.core
    tags: [submit, latency]
    matrix:
      api: ${{ vars.ulls_apis }}
    measure:
      run:
        - ulls_benchmark_${{ matrix.api }}
        - --test=KernelSwitch
        - --iterations=${{ 10 if traced else 1000 }}
        - --count=8
        - --kernelTime=200
        - --barrier=0
        - --hostVisible=0
        - --ioq=1
        - --ctrBasedEvents=1
        - ${{ vars.common_flags }}

  SinKernelGraph:
    if: not params.core
    tags: [graph, latency]
    matrix:
      api: ${{ vars.all_apis }}
      numKernels: [5, 100]
      withGraphs: [0, 1]
      where: not matrix.withGraphs or 'sycl' not in matrix.api or params.adapter == 'level_zero_v2'
    measure:
      run:
        - graph_api_benchmark_${{ matrix.api }}
        - --test=SinKernelGraph
        - --iterations=${{ 10 if traced else 10000 }}
        - --withCopyOffload=1
        - --immediateAppendCmdList=0
        - --UseNativeRecording=1
        - ${{ vars.common_flags }}

  SubmitGraph:
    if: not params.core
    tags: [graph, latency]
    matrix:
      api: ${{ vars.all_apis }}
      NumKernels: [4, 10, 32]
      InOrderQueue: [0, 1]
      MeasureCompletionTime: [0, 1]
      UseEvents: [0, 1]
      EmulateGraphs: [0, 1]
      profilerType: ${{ vars.profilers }}
      where: (matrix.api == 'sycl' or matrix.profilerType == 'timer') and vars.has_graph
    measure:
      run:
        - graph_api_benchmark_${{ matrix.api }}
        - --test=SubmitGraph
        - --iterations=${{ 10 if traced else 10000 }}
        - --Profiling=0
        - --KernelExecutionTime=1
        - --UseExplicit=0
        - --UseHostTasks=0
        - --UseNativeRecording=1
        - ${{ vars.common_flags }}

  FinalizeGraph:
    if: not params.core
    tags: [graph, latency]
    matrix:
      graphStructure: [Gromacs, Llama]
      rebuildGraphEveryIter: [0, 1]
    measure:
      run:
        - graph_api_benchmark_sycl
        - --test=FinalizeGraph
        - --iterations=${{ 10 if traced else vars.finalize_iterations }}
        - ${{ vars.common_flags }}

  RecordGraph:
    if: not params.core and params.adapter != 'cuda'
    tags: [graph, latency]
    matrix:
      shape:
        - name: large
          nAppendCopy: 1
          nAppendKern: 10
          nCmdSetsInLvl: 10
          nForksInLvl: 2
          nInstantiations: 10
          nLvls: 4
        - name: medium
          nAppendCopy: 10
          nAppendKern: 10
          nCmdSetsInLvl: 10
          nForksInLvl: 1
          nInstantiations: 10
          nLvls: 1
        - name: short
          nAppendCopy: 0
          nAppendKern: 1
          nCmdSetsInLvl: 1
          nForksInLvl: 1
          nInstantiations: 0
          nLvls: 4
      mInst: [0, 1]
      emulate: [0, 1]
    measure:
      run:
        - record_and_replay_benchmark_l0
        - --test=RecordGraph
        - --mRec=1
        - --mDest=0
        - ${{ vars.common_flags }}

  # Each case is one test, with axes of its own. `fixed` has the flags that all its instances share.
  torch:
    if: not params.core
    tags: [pytorch, latency]
    matrix:
      - name: SingleQueue
        fixed:
          - --KernelBatchSize=512
          - --KernelName=Add
          - --KernelParamsNum=5
          - --KernelSubmitPattern=Single
          - --UseEvents=0
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
          KernelDataType: [Int32, Mixed]
          grid:
            - {KernelWGCount: 4096, KernelWGSize: 512}
            - {KernelWGCount: 512, KernelWGSize: 256}
            - {KernelWGCount: 256, KernelWGSize: 128}
      - name: MultiQueue
        fixed: ${{ vars.torch_grid }}
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
          KernelsPerQueue: [4, 10, 20]
          MeasureCompletionTime: [0, 1]
      - name: SlmSize
        fixed: [--KernelBatchSize=512]
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
          SlmNum: [1, 1024, 16384]
          MeasureCompletionTime: [0, 1]
      - name: MemoryReuse
        fixed: [--UseEvents=0]
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
          KernelBatchSize: [512, 4096]
          KernelDataType: [Int32, Float]
      - name: LinearKernelSize
        fixed: [--KernelBatchSize=512]
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
          KernelSize: [32, 128, 512, 1024, 5120]
      - name: EventRecordWait
        KernelWGCount: 256
        KernelWGSize: 512
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
      - name: EventRecordQuery
        KernelWGCount: 256
        KernelWGSize: 512
        EventQueryIterations: 1000
        matrix:
          api: ${{ vars.torch_apis }}
          profilerType: ${{ vars.profilers }}
      - name: GraphSingleQueue
        fixed: ${{ vars.torch_grid }}
        matrix:
          api: ${{ vars.torch_graph_apis }}
          profilerType: ${{ vars.profilers }}
          KernelName: [Add, AddSequence, Empty]
          size:
            - {KernelsPerQueue: 10, KernelBatchSize: 10}
            - {KernelsPerQueue: 32, KernelBatchSize: 32}
            - {KernelsPerQueue: 64, KernelBatchSize: 64}
      - name: GraphMultiQueue
        fixed: ${{ vars.torch_grid }}
        matrix:
          api: ${{ vars.torch_graph_apis }}
          profilerType: ${{ vars.profilers }}
          KernelsPerQueue: [10, 32, 64]
      - name: GraphVllmMock
        fixed: ${{ vars.torch_grid }}
        matrix:
          api: ${{ vars.torch_graph_apis }}
          profilerType: ${{ vars.profilers }}
          AllocCount: [32, 128]
          GraphScenario: [0, 1, 2, 3]
          exclude:
            - {AllocCount: 32, GraphScenario: 1}
            - {AllocCount: 32, GraphScenario: 2}
            - {AllocCount: 32, GraphScenario: 3}
    measure:
      run:
        - torch_benchmark_${{ matrix.api }}
        - --test=KernelSubmit${{ matrix.name }}
        - --iterations=${{ 10 if traced else 1000 }}
        - --Profiling=0
        - ${{ matrix.fixed | default([]) }}
        - ${{ vars.common_flags }}
