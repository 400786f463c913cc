description: >-
  Linux perf, as bin/perf in the output, and on PATH once activated. The host's if it has one that runs, or
  else conda-forge's

vars:
  paranoid: ${{ sysctl('kernel.perf_event_paranoid') }}
  # At 2 or lower, it is not the sysctl that refuses.
  change_profile: Allow it in the seccomp or security profile
  change_sysctl: Run `sudo sysctl kernel.perf_event_paranoid=2`

require:
  - that: host.perf_events
    message: >-
      This host refuses perf_event_open (kernel.perf_event_paranoid is ${{ vars.paranoid }}).
      ${{ vars.change_profile if vars.paranoid | int <= 2 else vars.change_sysctl }};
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
