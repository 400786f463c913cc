description: Builds a CMake project. The result is the build tree, or the prefix if it is installed.

params:
  source:
    type: step
    default: null
    help: The step that holds the sources
  path:
    type: path
    default: null
    help: A folder of sources in place of `source`
  dir:
    default: .
    help: The folder with CMakeLists.txt
  options:
    default: {}
    help: Cache variables. $ENV{NAME} in a value is taken from the activated environment
  targets:
    default: []
    help: What to build; by default everything
  install:
    default: false
    help: Install it and keep only the prefix
  patch:
    default: ""
    help: A script that edits a copy of the sources before the build
  outputs:
    default: []
    help: Files that the build must leave
  lib:
    default: lib
    help: The folder that activation puts on the library path

vars:
  source: ${{ steps.source.out if params.source else params.path }}
  # A project that is installed is built in the scratch folder, so that only its prefix is kept.
  build: ${{ 'build' if params.install else out }}
  options: ${{ params.options | flags('-D{}={}') }}
  install_target: ${{ ['install'] if params.install else [] }}
  targets: ${{ (params.targets or ['all']) + vars.install_target }}

steps:
  cmake:
    tools: [cmake, make, cc, c++]
    cpus: all
    env:
      PATCH: ${{ params.patch }}
    # The loop over `compgen -e` replaces each $ENV{NAME} in the options.
    run: |
      source=${{ vars.source }} build=${{ vars.build }}
      : "${source:?flow:cmake needs the param source or path}"
      if [ -n "$PATCH" ]; then
        cp -R "$source"/. source && chmod -R u+w source && source=$PWD/source
        (cd source && bash -euo pipefail -c "$PATCH")
      fi
      set -- -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=${{ out }} ${{ vars.options }}
      for name in $(compgen -e); do set -- "${@//"\$ENV{$name}"/"${!name}"}"; done
      cmake -S "$source"/${{ params.dir }} -B "$build" -DCMAKE_INSTALL_LIBDIR:PATH=lib "$@"
      for target in ${{ vars.targets }}; do
        cmake --build "$build" --parallel ${{ jobs }} --target "$target"
      done
    outputs: ${{ params.outputs }}
    exports: |
      export PATH=${{ out }}/bin:$PATH
      export LD_LIBRARY_PATH=${{ out }}/${{ params.lib }}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
