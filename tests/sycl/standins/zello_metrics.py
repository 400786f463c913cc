"""Behaves as zello_metrics' source says, on a host with one device of two sub-devices."""

import os
import sys

TESTS = ["queryTest", "streamTest", "runtimeEnableTest"]
# Options that it does not know, `--name=value` among them, are ignored in silence.
options = {"--test": "all", "--device": "-1", "--subdevice": "-1", "--verboseLevel": "0"}
options |= {"--metricGroupName": "TestOa"}
options |= {name: value for name, value in zip(sys.argv[1:], sys.argv[2:], strict=False) if name in options}


def passes(test):
    device, subdevice, group = options["--device"], options["--subdevice"], options["--metricGroupName"]
    if (os.getenv("ZET_ENABLE_METRICS") == "1") == (test == "runtimeEnableTest"):
        return False
    if int(device) > 0 or int(subdevice) > 1:
        print(f"Warning:: Unsupported Configuration: Device :{device} Sub Device :{subdevice}")
        return False
    if group not in ("TestOa", "ComputeBasic"):
        print(f"Warning : Metric Group {group} with sampling type 1 could not be found !", flush=True)
        os.abort()
    print(f"Running Query Test : Device [{device}, {subdevice} ] : Metric Group :{group}")
    if options["--verboseLevel"] == "1":
        print(f"\r\nSet 0\n\r\n{'GpuTime':>25}: {2468:>12}\r\n{'XVE_ACTIVE':>25}: {7.25:>12}")
    return True


def run(test):
    passed = passes(test)
    if not passed or int(options["--verboseLevel"]) >= 0:
        print(f"{test} : {'PASS' if passed else 'FAIL '}")
    return passed


if options["--test"] == "all":
    sys.exit(sum(not run(test) for test in TESTS) > 0)
elif options["--test"] in TESTS:
    sys.exit(not run(options["--test"]))
print(f"Warning:Test {options['--test']} not available ..", "==Supported Test List ==", *TESTS, sep="\n")
