name: output-diff
description: Runs a generator on a base and on a branch merged onto it, and shows how their outputs differ

params:
  repo:
    type: url
    help: The repository's URL or folder
  base:
    default: main
    help: The revision to compare with
  ref:
    type: string
    help: The branch
  merge:
    default: true
    help: Merge `ref` onto `base`, so that only the branch's own effect shows
  submodules:
    default: false
    help: Check out submodules too
  packages:
    default: []
    help: conda-forge packages for the generator
  tools:
    default: []
    help: Host programs that it uses
  run:
    type: string
    help: "The generator: a script that is run at the top of the tree, and writes into the folder $OUT"
  publish:
    default: output-diff
    help: The name under results/published

vars:
  revisions:
    revision: [base, ref]

steps:
  packages:
    if: params.packages
    packages: ${{ params.packages }}

  source:
    matrix: ${{ vars.revisions }}
    git:
      url: ${{ params.repo }}
      ref: ${{ params[matrix.revision] }}
      onto: ${{ params.base if params.merge and matrix.revision == 'ref' }}
      submodules: ${{ params.submodules }}

  generate:
    matrix: ${{ vars.revisions }}
    tools: ${{ params.tools }}
    activate: ${{ 'packages' if params.packages }}
    # A copy, since a generator may write into its tree.
    copy:
      tree: ${{ steps.source.out }}
    env:
      GENERATOR: ${{ params.run }}
    run: |
      cd tree
      OUT=${{ out }} bash -euo pipefail -c "$GENERATOR"
      [ -n "$(ls -A ${{ out }})" ] || { echo 'The generator wrote nothing into $OUT.' >&2; exit 1; }

  diff:
    tools: [python3, diff]
    inputs: [output-diff/compare.py]
    run: >-
      python3 output-diff/compare.py
      ${{ steps.generate.at(revision='base').out }}
      ${{ steps.generate.at(revision='ref').out }}
      ${{ out }}/diff.txt
    publish: ${{ params.publish }}
