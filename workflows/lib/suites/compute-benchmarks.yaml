description: Intel's compute-benchmarks, the overheads of SYCL beside those of Unified Runtime and Level Zero
params:
  oneapi: {type: step, help: The compiler}
  device: {type: step, default: null, help: "Where it runs, like flow:sycl-device"}
  adapter: {type: string, default: null, help: The device's Unified Runtime adapter}
  gpu: {type: string, default: null, help: "The cases differ on pvc and on bmg"}
  core: {default: false, help: Only the main cases of SubmitKernel}
  url: {type: url, default: "https://github.com/intel/compute-benchmarks.git"}
  ref: 7c4c6d75af167be816bd969f8d5d0022b13035df
x-shared:
  - &apis "${{ ['syclpreview', 'sycl', 'ur'] + ([] if params.adapter == 'cuda' else ['l0']) }}"
  - &sycl-l0 "${{ ['sycl'] + ([] if params.adapter == 'cuda' else ['l0']) }}"
  - &both [timer, cpuCounter]
  - &1k "--iterations=${{ 10 if traced else 1000 }}"
  - &10k "--iterations=${{ 10 if traced else 10000 }}"
  - &100k "--iterations=${{ 10 if traced else 100000 }}"
  - &case "${{ ['--csv', '--noHeaders'] + (matrix | omit('api', 'name', 'fixed') | flags) }}"
  - &submit {if: "${{ not params.core }}", tags: [submit, latency]}
  - &memory {if: "${{ not params.core }}", tags: [memory, latency]}
  - &throughput {if: "${{ not params.core }}", tags: [memory, throughput]}
  - &graph {if: "${{ not params.core }}", tags: [graph, latency]}
defaults:
  tags: [compute-benchmarks, sycl, micro]
  measure:
    activate: [oneapi, device, build]
    parse:
      format: compute-benchmarks
      name: ${{ 'instructions' if matrix.profilerType | default('') == 'cpuCounter' else 'time' }}
      unit: ${{ 'instr' if matrix.profilerType | default('') == 'cpuCounter' }}
steps:
  oneapi: {lazy: true, uses: "flow:oneapi"}
  source: {lazy: true, git: {url: "${{ params.url }}", ref: "${{ params.ref }}", submodules: true}}
  build:
    lazy: true
    uses: flow:cmake
    defaults: {activate: [oneapi]}
    with:
      source: source
      options: >-
        ${{ {'BUILD_SYCL': 'ON', 'BUILD_UR': 'ON', 'ALLOW_WARNINGS': 'ON', 'USE_SYSTEM_LEVEL_ZERO': 'OFF', 'GENERATE_DOCS': 'OFF',
             'SYCL_COMPILER_ROOT': '$ENV{CMPLR_ROOT}', 'CMAKE_PREFIX_PATH': '$ENV{CMPLR_ROOT}'}
            | combine({'BUILD_SYCL_WITH_CUDA': 'ON', 'BUILD_L0': 'OFF', 'BUILD_OCL': 'OFF'} if params.adapter == 'cuda') }}
      outputs: [bin/api_overhead_benchmark_sycl]
  SubmitKernel:
    tags: [submit, latency]
    matrix: {api: *apis, Ioq: [0, 1], MeasureCompletion: [0, 1], UseEvents: [0, 1], KernelExecTime: [1, 20, 200], profilerType: *both,
             where: "${{ (matrix.MeasureCompletion, matrix.UseEvents, matrix.KernelExecTime) == (0, 0, 1) if params.core else
                         matrix.KernelExecTime in ([1, 20] if params.gpu != 'bmg' else [1] if matrix.Ioq else [1, 200]) }}"}
    measure:
      run: ["api_overhead_benchmark_${{ matrix.api }}", --test=SubmitKernel, *100k, --Profiling=0, --NumKernels=10, *case]
  ExecImmCopy:
    <<: *memory
    matrix: {copy: [{ioq: 0, dst: Device}, {ioq: 1, dst: Host}], profilerType: *both}
    measure:
      run: [api_overhead_benchmark_sycl, --test=ExecImmCopy, *100k, --IsCopyOnly=1, --MeasureCompletionTime=0, --src=Device, --size=1024, --CopyOffload=0, *case]
  UsmMemoryAllocation:
    <<: *memory
    matrix: {size: [256, 262144]}
    measure:
      run: [api_overhead_benchmark_ur, --test=UsmMemoryAllocation, *10k, --type=Device, --measureMode=Both, *case]
  UsmBatchMemoryAllocation:
    <<: *memory
    matrix: {size: [256, 16384, 131072]}
    measure:
      run: [api_overhead_benchmark_ur, --test=UsmBatchMemoryAllocation, *1k, --type=Device, --allocationCount=128, --measureMode=Both, *case]
  QueueInOrderMemcpy:
    <<: *memory
    matrix: {sourcePlacement: [Device, Host], profilerType: *both}
    measure:
      run: [memory_benchmark_sycl, --test=QueueInOrderMemcpy, *10k, --IsCopyOnly=0, --destinationPlacement=Device, --size=1024, --count=100, --withCopyOffload=0, *case]
  QueueMemcpy:
    <<: *memory
    matrix: {profilerType: *both}
    measure:
      run: [memory_benchmark_sycl, --test=QueueMemcpy, *10k, --sourcePlacement=Device, --destinationPlacement=Device, --size=1024, *case]
  MemcpyExecute:
    <<: *memory
    matrix: {NumThreads: [1, 4], UseBarrier: [0, 1]}
    measure:
      run: [multithread_benchmark_syclpreview, --test=MemcpyExecute, "--iterations=${{ 10 if traced or matrix.NumThreads > 1 else 40 }}",
            --Ioq=1, --UseEvents=0, --MeasureCompletion=1, --UseQueuePerThread=1, --AllocSize=1024, --NumOpsPerThread=4096, --SrcUSM=1, --DstUSM=1, *case]
  StreamMemory:
    <<: *throughput
    measure:
      run: [memory_benchmark_sycl, --test=StreamMemory, *10k, --type=Triad, --size=10240, --memory=Device, --useEvents=0,
            --contents=Zeros, --multiplier=1, --vectorSize=1, --lws=256, *case]
      parse: &bandwidth {format: compute-benchmarks, name: bandwidth}
  VectorSum:
    <<: *throughput
    measure:
      run: [miscellaneous_benchmark_sycl, --test=VectorSum, *1k, --numberOfElementsX=512, --numberOfElementsY=256, --numberOfElementsZ=256, *case]
      parse: *bandwidth
  EmptyKernel:
    <<: *submit
    matrix: {api: *sycl-l0, profilerType: *both, exclude: [{api: l0, profilerType: cpuCounter}]}
    measure:
      run: ["ulls_benchmark_${{ matrix.api }}", --test=EmptyKernel, *10k, --wgs=256, --wgc=1000, *case]
  KernelSwitch:
    <<: *submit
    matrix: {api: *sycl-l0}
    measure:
      run: ["ulls_benchmark_${{ matrix.api }}", --test=KernelSwitch, *1k, --count=8, --kernelTime=200, --barrier=0, --hostVisible=0, --ioq=1, --ctrBasedEvents=1, *case]
  SinKernelGraph:
    <<: *graph
    matrix: {api: *apis, numKernels: [5, 100], withGraphs: [0, 1],
             where: "${{ not matrix.withGraphs or 'sycl' not in matrix.api or params.adapter == 'level_zero_v2' }}"}
    measure:
      run: ["graph_api_benchmark_${{ matrix.api }}", --test=SinKernelGraph, *10k, --withCopyOffload=1, --immediateAppendCmdList=0, --UseNativeRecording=1, *case]
  SubmitGraph:
    <<: *graph
    matrix: {api: *apis, NumKernels: [4, 10, 32], InOrderQueue: [0, 1], MeasureCompletionTime: [0, 1], UseEvents: [0, 1], EmulateGraphs: [0, 1], profilerType: *both,
             where: "${{ (matrix.api == 'sycl' or matrix.profilerType == 'timer') and (not matrix.EmulateGraphs if 'sycl' in matrix.api else
                         matrix.EmulateGraphs or params.gpu != 'pvc' and (matrix.api == 'l0' or matrix.InOrderQueue and params.adapter == 'level_zero_v2')) }}"}
    measure:
      run: ["graph_api_benchmark_${{ matrix.api }}", --test=SubmitGraph, *10k, --Profiling=0, --KernelExecutionTime=1, --UseExplicit=0, --UseHostTasks=0, --UseNativeRecording=1, *case]
  FinalizeGraph:
    <<: *graph
    matrix: {graphStructure: [Gromacs, Llama], rebuildGraphEveryIter: [0, 1]}
    measure:
      run: [graph_api_benchmark_sycl, --test=FinalizeGraph, "--iterations=${{ 10 if traced else 1000 if matrix.graphStructure == 'Llama' else 10000 }}", *case]
  RecordGraph:
    if: ${{ not params.core and params.adapter != 'cuda' }}
    tags: [graph, latency]
    matrix:
      shape:
        - {name: large, nAppendCopy: 1, nAppendKern: 10, nCmdSetsInLvl: 10, nForksInLvl: 2, nInstantiations: 10, nLvls: 4}
        - {name: medium, nAppendCopy: 10, nAppendKern: 10, nCmdSetsInLvl: 10, nForksInLvl: 1, nInstantiations: 10, nLvls: 1}
        - {name: short, nAppendCopy: 0, nAppendKern: 1, nCmdSetsInLvl: 1, nForksInLvl: 1, nInstantiations: 0, nLvls: 4}
      mInst: [0, 1]
      emulate: [0, 1]
    measure:
      run: [record_and_replay_benchmark_l0, --test=RecordGraph, --mRec=1, --mDest=0, *case]
  torch:
    if: ${{ not params.core }}
    tags: [pytorch, latency]
    x-shared:
      - &eager {api: "${{ ['syclpreview', 'sycl'] + ([] if params.adapter == 'cuda' else ['l0']) }}", profilerType: *both}
      - &graphs {api: "${{ ['syclpreview', 'sycl'] + ([] if params.adapter == 'cuda' or params.gpu == 'pvc' else ['l0']) }}", profilerType: *both}
      - &grid --KernelWGCount=512 --KernelWGSize=256 --UseEvents=0
    matrix:
      - name: SingleQueue
        fixed: --KernelBatchSize=512 --KernelName=Add --KernelParamsNum=5 --KernelSubmitPattern=Single --UseEvents=0
        matrix: {<<: *eager, KernelDataType: [Int32, Mixed],
                 grid: [{KernelWGCount: 4096, KernelWGSize: 512}, {KernelWGCount: 512, KernelWGSize: 256}, {KernelWGCount: 256, KernelWGSize: 128}]}
      - {name: MultiQueue, fixed: *grid, matrix: {<<: *eager, KernelsPerQueue: [4, 10, 20], MeasureCompletionTime: [0, 1]}}
      - {name: SlmSize, fixed: --KernelBatchSize=512, matrix: {<<: *eager, SlmNum: [1, 1024, 16384], MeasureCompletionTime: [0, 1]}}
      - {name: MemoryReuse, fixed: --UseEvents=0, matrix: {<<: *eager, KernelBatchSize: [512, 4096], KernelDataType: [Int32, Float]}}
      - {name: LinearKernelSize, fixed: --KernelBatchSize=512, matrix: {<<: *eager, KernelSize: [32, 128, 512, 1024, 5120]}}
      - {name: EventRecordWait, KernelWGCount: 256, KernelWGSize: 512, matrix: *eager}
      - {name: EventRecordQuery, KernelWGCount: 256, KernelWGSize: 512, EventQueryIterations: 1000, matrix: *eager}
      - {name: GraphSingleQueue, fixed: *grid, matrix: {<<: *graphs, KernelName: [Add, AddSequence, Empty],
         size: [{KernelsPerQueue: 10, KernelBatchSize: 10}, {KernelsPerQueue: 32, KernelBatchSize: 32}, {KernelsPerQueue: 64, KernelBatchSize: 64}]}}
      - {name: GraphMultiQueue, fixed: *grid, matrix: {<<: *graphs, KernelsPerQueue: [10, 32, 64]}}
      - {name: GraphVllmMock, fixed: *grid, matrix: {<<: *graphs, AllocCount: [32, 128], GraphScenario: [0, 1, 2, 3],
         exclude: [{AllocCount: 32, GraphScenario: 1}, {AllocCount: 32, GraphScenario: 2}, {AllocCount: 32, GraphScenario: 3}]}}
    measure:
      run: ["torch_benchmark_${{ matrix.api }}", "--test=KernelSubmit${{ matrix.name }}", *1k, --Profiling=0, "${{ (matrix.fixed | default('')).split() }}", *case]
