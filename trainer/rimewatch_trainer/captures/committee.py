"""One small model for each family, against everything else, joined into one graph.

Each sees only features that bear on its family, and more of an attack can only raise its score. That leaves it
far less room to learn the habits of the networks that it was trained on.
"""

from dataclasses import dataclass

import numpy as np

from rimewatch.detect.model.families import MALFUNCTION
from rimewatch.meter.layout import Rows
from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.export.splits import with_splits
from rimewatch_trainer.fit.predictor import Predictor


def yielding(families: list[str]) -> int | None:
    """A fault must not hide an attack that looks like one."""
    return families.index(MALFUNCTION) if MALFUNCTION in families and len(families) > 1 else None


@dataclass
class Committee:
    members: list[Predictor]  # two-class models, in the order of the classes after benign
    yielding: int | None = None  # the member whose vote counts only as far as no other's does

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for member in self.members for name in member.features))

    def columns(self, member: Predictor) -> Rows:
        return np.array([self.features.index(name) for name in member.features])

    def predict_proba(self, values: Rows) -> Rows:
        """Benign is what the surest member leaves, so a winning family's score against benign is its own."""
        votes = np.column_stack(
            [member.predict_proba(values[:, self.columns(member)])[:, 1] for member in self.members]
        )
        if self.yielding is not None:
            votes[:, self.yielding] *= 1 - np.delete(votes, self.yielding, axis=1).max(axis=1)
        joined = np.column_stack([1 - votes.max(axis=1), votes])
        return joined / joined.sum(axis=1, keepdims=True)

    def to_onnx(self) -> bytes:
        graph, each = Graph(), []
        for member in self.members:
            inputs = member.preparation.write(graph, graph.op("Gather", graph.input, self.columns(member), axis=1))
            each.append(graph.op("Gather", member.classifier.write(graph, inputs), np.array([1]), axis=1))
        if self.yielding is not None:
            others = graph.op("Max", *each[: self.yielding], *each[self.yielding + 1 :])
            left = graph.op("Sub", np.ones(1, np.float32), others)
            each[self.yielding] = graph.op("Mul", each[self.yielding], left)
        benign = graph.op("Sub", np.ones(1, np.float32), graph.op("Max", *each))
        joined = graph.op("Concat", benign, *each, axis=1)
        total = graph.op("MatMul", joined, np.ones((len(each) + 1, 1), np.float32))
        return with_splits(graph.finish(graph.op("Div", joined, total), len(self.features), len(each) + 1))
