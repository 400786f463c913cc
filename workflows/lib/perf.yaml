description: >-
  Linux perf, as bin/perf in the output, and on PATH once activated.
  The host's if it has one that runs, or else conda-forge's
require:
  - that: ${{ host.perf_events }}
    message: >-
      This host refuses perf_event_open
      (kernel.perf_event_paranoid is ${{ sysctl('kernel.perf_event_paranoid') }}).
      ${{ 'Allow it in the seccomp or security profile' if sysctl('kernel.perf_event_paranoid') | int <= 2
          else 'Run `sudo sysctl kernel.perf_event_paranoid=2`' }};
      in a container, add the capability PERFMON; or choose other --tracers
steps:
  host:
    cache: false
    # Ubuntu's perf is a script that fails unless the running kernel's tools are installed too.
    run: |
      perf=${{ which('perf') or '' }}
      [ -n "$perf" ] && "$perf" --version || perf=
      echo "perf=$perf" > "$FLOW_VALUES"
  packages:
    packages: ${{ [] if steps.host.values.perf else ['linux-perf'] }}
  perf:
    run: |
      mkdir ${{ out }}/bin
      ln -s ${{ steps.host.values.perf or steps.packages.out ~ '/bin/perf' }} ${{ out }}/bin/perf
    exports: export PATH=${{ out }}/bin:"$PATH"
