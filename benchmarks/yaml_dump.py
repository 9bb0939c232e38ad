"""`ktop status -f` on a YAML dump, beside the same objects as JSON in the same run.

usage: python -m benchmarks.yaml_dump [MIB...]     (sizes of the YAML; 2.5 and 25 by default)
"""

import gzip
import itertools
import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks.probes import print_table
from tests.lab.terminal import KTOP

SIZES_MIB = (2.5, 25)
TIME_TARGET, MEMORY_TARGET = 5, 2
HEADER = (
    "Dump",
    "Size",
    "CPU",
    "Peak memory",
    f"CPU / JSON's (≤ {TIME_TARGET})",
    f"Memory / JSON's (≤ {MEMORY_TARGET})",
)
_CASE = Path(__file__).parents[1] / "tests/data/cases/kueue-0.19/snapshot.json.gz"
_COPY = "-copy-number"

# A child's peak memory starts at its parent's, so the measuring is done by a process that holds nothing.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    file_mib: float
    cpu_seconds: float
    memory_mib: float


def _template():
    """What real controllers wrote, with a placeholder in the uids and names that must differ between copies."""
    objects = json.loads(gzip.decompress(_CASE.read_bytes()))["items"]
    cluster_wide = ("Namespace", "Node", "ClusterQueue", "ResourceFlavor")
    names = {item["metadata"]["name"] for item in objects if item["kind"] in cluster_wide}
    uids = {item["metadata"]["uid"] for item in objects}

    def marked(value):
        if isinstance(value, dict):
            return {key: marked(child) for key, child in value.items()}
        if isinstance(value, list):
            return [marked(child) for child in value]
        return f"{value}{_COPY}" if value in names or value in uids else value

    return marked(objects)


def write_dumps(folder, mib):
    """The same objects in each form, by the form's name. JSON comes first."""
    template = [(json.dumps(item, indent=4), yaml.dump(item, Dumper=yaml.CSafeDumper)) for item in _template()]
    copies = ((f"-{number}", texts) for number in itertools.count() for texts in template)
    as_json, as_yaml, size = [], [], 0
    for suffix, (json_text, yaml_text) in copies:
        as_json.append(textwrap.indent(json_text.replace(_COPY, suffix), " " * 8))
        as_yaml.append(yaml_text.replace(_COPY, suffix))
        size += len(as_yaml[-1]) + 2 * as_yaml[-1].count("\n")
        if size >= mib * 2**20:
            break
    json_items = ",\n".join(as_json)
    yaml_items = "".join("- " + textwrap.indent(text, "  ")[2:] for text in as_yaml)
    forms = {
        "JSON List": f'{{"apiVersion": "v1", "items": [\n{json_items}\n], "kind": "List"}}\n',
        "YAML List": f"apiVersion: v1\nitems:\n{yaml_items}kind: List\n",
        "YAML List, indented": f"kind: List\napiVersion: v1\nitems:\n{textwrap.indent(yaml_items, '    ')}",
        "YAML documents": "---\n".join(as_yaml),
    }
    paths = {form: Path(folder) / f"dump-{number}" for number, form in enumerate(forms)}
    for form, text in forms.items():
        paths[form].write_text(text)
    return paths


def measure(mib):
    """The cost of each form of a dump whose YAML List has that size. All must give the same report."""
    costs, reports = {}, set()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report"
        for form, path in write_dumps(folder, mib).items():
            command = [sys.executable, "-c", _MEASURE, report, *KTOP, "status", "-f", path]
            seconds, peak = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
            peak_bytes = int(peak) if sys.platform == "darwin" else int(peak) * 1024
            costs[form] = Cost(path.stat().st_size / 2**20, float(seconds), peak_bytes / 2**20)
            reports.add(report.read_text().replace(str(path), "the file"))
    assert len(reports) == 1, "the forms gave different reports"
    return costs


def rows(sizes_mib=SIZES_MIB):
    """Rows for a table under `HEADER`."""
    for mib in sizes_mib:
        costs = measure(mib)
        peer = costs["JSON List"]
        for form, cost in costs.items():
            yield (
                form,
                f"{cost.file_mib:.1f} MiB",
                f"{cost.cpu_seconds:.1f} s",
                f"{cost.memory_mib:.0f} MiB",
                f"{cost.cpu_seconds / peer.cpu_seconds:.1f}×",
                f"{cost.memory_mib / peer.memory_mib:.1f}×",
            )


if __name__ == "__main__":
    print_table(HEADER, rows([float(mib) for mib in sys.argv[1:]] or SIZES_MIB))
