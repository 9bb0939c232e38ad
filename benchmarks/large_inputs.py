"""Inputs that grow: a YAML dump, a sweep given to `fit`, and a long recording, each at one size and ten times that.

usage: python -m benchmarks.large_inputs
"""

from benchmarks import long_usage, many_manifests, yaml_dump
from benchmarks.probes import print_table


def main():
    print_table(yaml_dump.HEADER, yaml_dump.rows())
    print()
    print_table(long_usage.HEADER, [*many_manifests.rows(), long_usage.long_usage_row()])


if __name__ == "__main__":
    main()
