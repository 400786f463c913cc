"""The formats that a tracer's `files` may name."""

FORMATS = {
    "chrome": "Chrome trace JSON, also from unitrace, sycl_perf_collector and sycl-prof",
    "unitrace": "unitrace's text reports and metric tables",
    "xpti-table": "an XPTI collector's table",
    "xpti-stack": "an XPTI collector's stack view",
    "sycl-trace": "sycl-trace's log of calls",
    "zello-metrics": "the output of zello_metrics",
    "perf-script": "the output of perf script",
    "folded": "folded stacks",
    "perf-stat": "the output of perf stat: text, CSV or JSON",
    "auto": "whichever of these the content looks like",
    "raw": "kept, and not read",
}
