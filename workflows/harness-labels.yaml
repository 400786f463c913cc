# What intel/llvm's benchmark harness called the library's benchmarks. This is no workflow, and no run reads
# it: it serves `flow import`, and `flow export sycl-harness`. A new benchmark needs no entry.
#
# Under `labels` come a template, one of its steps, and what that step's `aliases` would be. An expression may
# mention `matrix` and `vars`. White space in a label counts as one space, so optional parts have a line each.
vars:
  cpu_count: ${{ 'CPU count' if matrix.profilerType == 'cpuCounter' }}
  submit_graph: >-
    graph_api_benchmark_${{ matrix.api }} SubmitGraph
    ${{ 'native recording' if 'sycl' not in matrix.api and not matrix.EmulateGraphs }}
    ${{ 'with events' if matrix.UseEvents }}
    numKernels:${{ matrix.NumKernels }} ioq ${{ matrix.InOrderQueue }}
  torch_axes: ${{ matrix | omit('name', 'fixed', 'api', 'profilerType') | dictsort(true) | map('join', ' ') }}
  torch_constants:
    EventRecordWait: [Profiling 0]
    EventRecordQuery: [Profiling 0]
    MemoryReuse: [Profiling 0, UseEvents 0]
  sycl_bench:
    atomic_reduction: ReductionAtomic_multi
    dag_task_throughput_independent: IndependentDAGTaskThroughput_multi
    dag_task_throughput_sequential: DAGTaskThroughput_multi
    host_device_bandwidth: HostDeviceBandwidth_multi
    local_mem: LocalMem_multi
    mol_dyn: MolecularDynamics
    reduction: Pattern_Reduction_multi
    scalar_prod: ScalarProduct_multi
    segmentedreduction: Pattern_SegmentedReduction_multi
    sf: sf_16
    usm_allocation_latency: USM_Allocation_latency_multi
    vec_add: VectorAddition_multi
  rounding:
    roundup-off: rounding=disable
    roundup-force: rounding=force
    roundup-exp: rounding=exp.force
  compiles:
    core-syntax: core.hpp, device syntax-only
    core-full: core.hpp, full build
    sycl-syntax: sycl.hpp, device syntax-only
    sycl-full: sycl.hpp, full build
    tasks: single_task 400 kernels, device syntax-only
    tasks-submit: single_task 400 kernels, device syntax-only, submit
  # A label ends in the pool's name. Under a preloaded malloc, it ends in that malloc's instead of `glibc`.
  any_pool: (?!umfProxy|jemalloc$|tbbProxy)(\S+)
  umf_pool: ${{ vars.any_pool if matrix.malloc == 'glibc' else matrix.malloc }}
  umf_item: ${{ '\\2' if matrix.malloc == 'glibc' else 'glibc' }}/\1

labels:
  suites/benchdnn:
    run: onednn-${{ matrix.problem }}-${{ 'eager' if matrix.mode == 'direct' else 'graph' }}

  suites/compute-benchmarks:
    SubmitKernel: >-
      api_overhead_benchmark_${{ matrix.api }} SubmitKernel
      ${{ 'in' if matrix.Ioq else 'out of' }} order
      ${{ 'with measure completion' if matrix.MeasureCompletion }}
      ${{ 'not using events' if not matrix.UseEvents }}
      ${{ 'KernelExecTime=' ~ matrix.KernelExecTime if matrix.KernelExecTime != 1 }}
      ${{ vars.cpu_count }}
    ExecImmCopy:
      - label: >-
          api_overhead_benchmark_sycl ExecImm(ediate)?Copy(Queue)?
          ${{ 'in' if matrix.ioq else 'out of' }} order
          from Device to ${{ matrix.dst }}, size 1024 ${{ vars.cpu_count }}
    UsmMemoryAllocation: >-
      api_overhead_benchmark_ur UsmMemoryAllocation usmMemoryPlacement:Device
      size:${{ matrix.size }} measureMode:Both
    UsmBatchMemoryAllocation: >-
      api_overhead_benchmark_ur UsmBatchMemoryAllocation usmMemoryPlacement:Device
      allocationCount:128 size:${{ matrix.size }} measureMode:Both
    QueueInOrderMemcpy: >-
      memory_benchmark_sycl QueueInOrderMemcpy
      from ${{ matrix.sourcePlacement }} to Device, size 1024 ${{ vars.cpu_count }}
    QueueMemcpy: memory_benchmark_sycl QueueMemcpy from Device to Device, size 1024 ${{ vars.cpu_count }}
    MemcpyExecute: >-
      multithread_benchmark_syclpreview MemcpyExecute opsPerThread:4096, numThreads:${{ matrix.NumThreads }},
      allocSize:1024 srcUSM:1 dstUSM:1 without events
      ${{ 'with barrier' if matrix.UseBarrier }}
    # The harness wrote these two bandwidths with the unit of a time.
    StreamMemory:
      - label: memory_benchmark_sycl StreamMemory, placement Device, type Triad, size 10240
        unit: GB/s
    VectorSum:
      - label: miscellaneous_benchmark_sycl VectorSum
        unit: GB/s
    EmptyKernel: ulls_benchmark_${{ matrix.api }} EmptyKernel wgc:1000, wgs:256 ${{ vars.cpu_count }}
    KernelSwitch: ulls_benchmark_${{ matrix.api }} KernelSwitch count 8 kernelTime 200
    SinKernelGraph: >-
      graph_api_benchmark_${{ matrix.api }} SinKernelGraph
      graphs:${{ matrix.withGraphs }}, numKernels:${{ matrix.numKernels }}
    # The harness has had both spellings.
    SubmitGraph:
      - ${{ vars.submit_graph }} MeasureCompletionTime ${{ matrix.MeasureCompletionTime }}
        ${{ vars.cpu_count }}
      - ${{ vars.submit_graph }} measureCompletion ${{ matrix.MeasureCompletionTime }}
        ${{ vars.cpu_count }}
    FinalizeGraph: >-
      graph_api_benchmark_sycl FinalizeGraph
      rebuildGraphEveryIter:${{ matrix.rebuildGraphEveryIter }} graphStructure:${{ matrix.graphStructure }}
    RecordGraph: >-
      record_and_replay_benchmark_l0
      AppendCopy ${{ matrix.nAppendCopy }},
      AppendKern ${{ matrix.nAppendKern }},
      CmdSetsInLvl ${{ matrix.nCmdSetsInLvl }},
      ForksInLvl ${{ matrix.nForksInLvl }},
      ${{ 'Inst,' if matrix.mInst }}
      Instantiations ${{ matrix.nInstantiations }},
      Lvls ${{ matrix.nLvls }},
      Rec${{ ', emulate' if matrix.emulate }}
    torch: >-
      torch_benchmark_${{ matrix.api }} KernelSubmit${{ matrix.name }}
      ${{ (vars.torch_axes | list + vars.torch_constants[matrix.name] | default([])) | join(', ') }}
      ${{ vars.cpu_count }}

  suites/gromacs:
    gpu:
      - label: gromacs-0006-${{ matrix.method }}-${{ matrix.mode }}
        metric: core_time

  suites/llama:
    gpu:
      - label: llama\.cpp DeepSeek\S+ Prompt Processing Batched 2048
        metric: pp512
      - label: llama\.cpp DeepSeek\S+ Text Generation Batched 2048
        metric: tg128

  suites/pytorch:
    real-world-app:
      - label: (\w+)
        metric: \1

  suites/sycl-bench:
    run:
      - label: SYCL-Bench ${{ vars.sycl_bench[matrix.program] | default(matrix.program | capitalize) }} (.+)
        metric: \1

  suites/sycl-perf:
    run:
      - label: sycl_perf ${{ matrix.file }} ${{ vars.rounding[matrix.name] | default('') }} (.+)
        metric: \1
    compile:
      - label: sycl_compile ${{ vars.compiles[matrix.name] | default(matrix.name) }}
        metric: wall
      - label: sycl_compile ${{ vars.compiles[matrix.name] | default(matrix.name) }}, CPU time
        metric: cpu

  suites/umf:
    run:
      - label: FRAGMENTATION_(\S+) ${{ vars.umf_pool }}
        item: ${{ vars.umf_item }}
        metric: time:memory_overhead
      - label: (\S+/\S+) ${{ vars.umf_pool }}
        item: ${{ vars.umf_item }}

  suites/velocity:
    bitcracker: Velocity-Bench Bitcracker
    cudasift: Velocity-Bench CudaSift
    dl-cifar: Velocity-Bench dl-cifar
    dl-mnist: Velocity-Bench dl-mnist
    easywave: Velocity-Bench Easywave
    hashtable: Velocity-Bench Hashtable
    quicksilver: Velocity-Bench QuickSilver
    sobel-filter: Velocity-Bench Sobel Filter
    svm: Velocity-Bench svm
