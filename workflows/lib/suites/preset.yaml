description: A named set of suites. `cpu` runs anywhere; the others are those of intel/llvm's benchmark harness
params:
  preset: {default: cpu, choices: [cpu, Full, SYCL, Normal, Minimal, Core, OneDNN, Gromacs, LLama, Pytorch, SYCLPerf]}
  oneapi: {type: step, help: "The compiler, with its libraries"}
  device: {type: step, help: Where the SYCL benchmarks run}
  adapter: {type: string, default: null, help: "The device's Unified Runtime adapter. Suites that cannot run on cuda or hip are left out"}
  gpu: {type: string, default: null, help: "The GPU (pvc, bmg, sm_80, gfx90a, …), where this host does not show it"}
  suites: {default: {}, help: "Further params, by suite"}
require:
  - that: ${{ params.preset == 'cpu' or params.gpu or params.adapter in ['cuda', 'hip'] or 'Intel' in host.gpus | join }}
    message: The preset ${{ params.preset }} needs an Intel GPU, and this host shows none. Use `cpu`, or if the steps run elsewhere, name their GPU with `gpu`
  - that: ${{ params.adapter != 'hip' or params.gpu }}
    message: For hip, name the architecture with `gpu`, such as gfx90a
  - that: ${{ params.preset not in dict(cuda=['OneDNN', 'LLama', 'SYCLPerf'], hip=['OneDNN', 'LLama', 'SYCLPerf', 'Minimal', 'Core'])[params.adapter] | default([]) }}
    message: The preset ${{ params.preset }} has nothing that runs on ${{ params.adapter }}
  - that: ${{ not params.suites | omit('compute', 'velocity', 'sycl-bench', 'sycl-perf', 'benchdnn', 'umf', 'gromacs', 'llama', 'pytorch') }}
    message: "`suites` takes compute, velocity, sycl-bench, sycl-perf, benchdnn, umf, gromacs, llama and pytorch"
steps:
  oneapi: {lazy: true, uses: "flow:oneapi", with: {libraries: [mkl, dnnl, tbb]}}
  device: {lazy: true, uses: "flow:sycl-device", with: {oneapi: oneapi, device: gpu, adapter: "${{ params.adapter }}"}}
  compute:
    if: ${{ params.preset in ['Minimal', 'Core'] or params.preset in ['Full', 'SYCL', 'Normal'] and params.adapter != 'hip' }}
    uses: ./compute-benchmarks.yaml
    with: >-
      ${{ dict(oneapi='oneapi', device='device', adapter=params.adapter, core=params.preset == 'Core', gpu=params.gpu or
      ('pvc' if 'Intel 0x0b' in host.gpus | join else 'bmg' if 'Intel 0xe2' in host.gpus | join)) | combine(params.suites.compute | default({})) }}
  velocity:
    if: ${{ params.preset in ['Full', 'SYCL', 'Normal'] }}
    uses: ./velocity.yaml
    with: ${{ dict(oneapi='oneapi', device='device', adapter=params.adapter, gpu=params.gpu) | combine(params.suites.velocity | default({})) }}
  sycl-bench:
    if: ${{ params.preset in ['Full', 'SYCL'] }}
    uses: ./sycl-bench.yaml
    with: ${{ dict(oneapi='oneapi', device='device', adapter=params.adapter, gpu=params.gpu) | combine(params.suites['sycl-bench'] | default({})) }}
  sycl-perf:
    if: ${{ params.preset == 'SYCLPerf' or params.preset in ['Full', 'SYCL'] and params.adapter not in ['cuda', 'hip'] }}
    uses: ./sycl-perf.yaml
    with: ${{ dict(oneapi='oneapi', device='device') | combine(params.suites['sycl-perf'] | default({})) }}
  benchdnn:
    if: ${{ params.preset == 'OneDNN' or params.preset in ['Full', 'Normal'] and params.adapter not in ['cuda', 'hip'] }}
    uses: ./benchdnn.yaml
    with: ${{ dict(oneapi='oneapi', device='device') | combine(params.suites.benchdnn | default({})) }}
  umf:
    if: ${{ params.preset in ['Full', 'cpu'] }}
    uses: ./umf.yaml
    with: ${{ dict(from='packages' if params.preset == 'cpu') | combine(params.suites.umf | default({})) }}
  gromacs:
    if: ${{ params.preset in ['Gromacs', 'cpu'] }}
    uses: ./gromacs.yaml
    with: ${{ dict(oneapi='oneapi', device='device', from='packages' if params.preset == 'cpu') | combine(params.suites.gromacs | default({})) }}
  llama:
    if: ${{ params.preset in ['LLama', 'cpu'] }}
    uses: ./llama.yaml
    with: ${{ dict(oneapi='oneapi', device='device', from='packages' if params.preset == 'cpu') | combine(params.suites.llama | default({})) }}
  pytorch: {if: "${{ params.preset == 'Pytorch' }}", uses: ./pytorch.yaml, with: "${{ params.suites.pytorch | default({}) }}"}
