name: test

on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      # The tests' Slurm listens where the host's name leads, which must be loopback.
      - run: sudo sed -i "1i 127.0.1.1 $(hostname)" /etc/hosts
      # Lets a user profile their own processes, which is the kernel's default but not Ubuntu's.
      - run: sudo sysctl kernel.perf_event_paranoid=2
      # It installs what needs root, and then tests as an ordinary user.
      - run: sudo .ci/run
