"""Write any golden capture that is missing, and rewrite every expected output. Read the diff before committing it."""

import gzip

from tests.golden.outputs import CASES, OUTPUTS, names
from tests.golden.scenes import SCENES

for name, scene in SCENES.items():
    if not (capture := CASES / f"{name}.pcap.gz").exists():
        scene().write(capture)
        capture.write_bytes(gzip.compress(capture.read_bytes(), mtime=0))
for name in names():
    for suffix, output in OUTPUTS.items():
        (CASES / f"{name}.{suffix}").write_text(output(name))
