description: Shows how a branch of intel/perfmon changes the tables that it generates for Linux perf

params:
  repo:
    type: url
    default: https://github.com/intel/perfmon.git
    help: The repository's URL or folder
  base:
    default: main
    help: The revision to compare with
  ref:
    type: string
    help: The branch, such as refs/pull/298/head
  merge:
    default: true
    help: Merge `ref` onto `base`, so that only the branch's own effect shows

steps:
  tables:
    uses: flow:recipes/output-diff
    with:
      repo: ${{ params.repo }}
      base: ${{ params.base }}
      ref: ${{ params.ref }}
      merge: ${{ params.merge }}
      tools: [python3]
      run: python3 scripts/create_perf_json.py --outdir "$OUT"
      publish: perfmon-diff
