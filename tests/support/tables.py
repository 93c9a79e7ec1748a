"""Small flow tables for the trainer's tests."""

import numpy as np

from rimewatch_trainer.dataset import Dataset

HEADER = "Flow ID, Destination Port, Flow Duration, Total Fwd Packets,Flow Bytes/s, SYN Flag Count, Label"
ROWS = [
    "a,80,1500,3,1234.5,0,BENIGN",
    "b,443,2500000,12,0.25,1,BENIGN",
    "c,22,0,1,Infinity,1,PortScan",
    "d,23,40,2,NaN,0,PortScan",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def contents(data):
    """A dataset's rows, as a sorted list of (class, value, ...)."""
    return sorted((data.classes[label], *row) for label, row in zip(data.labels, data.values.tolist(), strict=True))


def dataset(labels, values=None, **more):
    labels = np.asarray(labels)
    values = np.asarray(np.arange(len(labels)) if values is None else values, np.float32).reshape(len(labels), -1)
    return Dataset(
        values=values,
        labels=labels,
        features=[f"f{i}" for i in range(values.shape[1])],
        classes=["benign", *(f"attack{i}" for i in range(1, labels.max() + 1))],
        benign="benign",
        weights=np.ones(len(labels), np.float32),
        **more,
    )
