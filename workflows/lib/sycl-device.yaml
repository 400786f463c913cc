description: >-
  The device that SYCL programs run on. Apart from the compiler, so that changing it rebuilds nothing

params:
  oneapi:
    type: step
    help: The compiler and runtime, like flow:oneapi
  driver:
    type: step
    default: null
    help: A driver to use in place of the host's, like flow:compute-runtime
  device:
    type: string
    default: null
    choices: [cpu, gpu]
    help: "Default: any that the adapter has"
  adapter:
    type: string
    default: null
    choices: [opencl, level_zero, level_zero_v2, cuda, hip]
    help: Unified Runtime adapter
  selector:
    type: string
    default: null
    help: ONEAPI_DEVICE_SELECTOR, in place of `device` and `adapter`
  env:
    type: map
    default: {}
    help: More variables for the programs

vars:
  default_adapters:
    cpu: opencl
    gpu: level_zero
  adapter: ${{ params.adapter or vars.default_adapters[params.device] | default('*') }}
  variables: ${{ params.env | flags('{}={}') }}
  advice: Change `device`, `adapter` or `selector`.

steps:
  oneapi:
    lazy: true
    uses: flow:oneapi

  selection:
    activate: [oneapi, driver]
    # OpenCL on a GPU needs the host's vendor files, since conda's loader looks only in its own prefix.
    exports: |
      adapter=${{ vars.adapter }}
      export ONEAPI_DEVICE_SELECTOR=${adapter%_v2}:${{ params.device or '*' }}
      case ${{ params.adapter or '' }}:${{ params.device or '' }} in
        level_zero:*) export SYCL_UR_USE_LEVEL_ZERO_V2=0 ;;
        level_zero_v2:*) export SYCL_UR_USE_LEVEL_ZERO_V2=1 ;;
        opencl:gpu) export OCL_ICD_VENDORS=/etc/OpenCL/vendors ;;
      esac
      selector=${{ params.selector or '' }}
      export ONEAPI_DEVICE_SELECTOR="${selector:-$ONEAPI_DEVICE_SELECTOR}" ${{ vars.variables }}

  probe:
    activate: [selection]
    cache: false
    # sycl-ls exits with 0 when it finds nothing.
    # A device's line ends in its driver's version: [opencl:cpu] NAME [2025.1]
    run: |
      if ! [[ $(sycl-ls | grep -m1 '^\[') =~ ^[^\ ]+\ (.+)\ \[(.*)\]$ ]]; then
        echo "No SYCL device matches $ONEAPI_DEVICE_SELECTOR. ${{ vars.advice }} This host has:" >&2
        env -u ONEAPI_DEVICE_SELECTOR sycl-ls >&2
        exit 1
      fi
      printf 'root=%s\ndevice=%s\nversion.driver=%s\n' "${CMPLR_ROOT:-}" "${BASH_REMATCH[@]:1}" |
        tee "$FLOW_VALUES"
