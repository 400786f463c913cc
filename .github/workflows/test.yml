name: test

on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      # The tests' Slurm listens where the host's name leads, which must be loopback.
      - run: sudo sed -i "1i 127.0.1.1 $(hostname)" /etc/hosts
      - run: scripts/test
