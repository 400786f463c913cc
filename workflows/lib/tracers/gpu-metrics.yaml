description: A Level Zero metric group for each kernel, through unitrace, whose options it takes

params:
  oneapi:
    type: step
    default: null
    help: "The compiler to build unitrace with. Default: flow:oneapi"
  gpu:
    type: string
    default: null
    help: The GPU (pvc, bmg, …), where this host does not show it
  unitrace:
    type: map
    default: {}
    help: Params for flow:tracers/unitrace, like `group`, `device` and `subdevice`

steps:
  unitrace:
    lazy: true
    uses: ./unitrace.yaml
    with:
      - oneapi: ${{ params.oneapi }}
        gpu: ${{ params.gpu }}
        metrics: query
        chrome: []
        host_timing: false
      - ${{ params.unitrace }}
