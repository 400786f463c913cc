"""Benchmarks: sampling, statistics, host facts and parsers."""
