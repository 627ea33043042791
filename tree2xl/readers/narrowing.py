"""A very wide model, such as one trained on words or hashes, cut down to the features that it uses."""

from dataclasses import replace

import numpy as np

from tree2xl.ir import Ensemble, Split, Tree
from tree2xl.readers.model import Model
from tree2xl.steps import apply_steps, up_to_last_refusal


def narrowed(model: Model) -> Model:
    ensemble = model.ensemble
    features = sorted({split.feature for tree in ensemble.trees for split in tree.splits}) or [0]
    kept = sorted({ensemble.features[feature].input for feature in features})
    if len(kept) == len(ensemble.inputs):
        return model
    new_feature, new_input = ({old: new for new, old in enumerate(each)} for each in (features, kept))

    def renumbered(tree: Tree) -> Tree:
        nodes = (
            replace(node, feature=new_feature[node.feature]) if isinstance(node, Split) else node for node in tree.nodes
        )
        return replace(tree, nodes=tuple(nodes))

    narrow = replace(
        ensemble,
        inputs=tuple(ensemble.inputs[index] for index in kept),
        features=tuple(
            replace(ensemble.features[old], input=new_input[ensemble.features[old].input]) for old in features
        ),
        trees=tuple(map(renumbered, ensemble.trees)),
        importances=tuple(ensemble.importances[old] for old in features) if ensemble.importances else (),
        positions=tuple(kept),
        width=len(ensemble.inputs),
    )
    native = model.native and model.native.over(narrow.inputs, kept, features)
    if native and model.native:
        native.filler[model.native.places] = accepted_record(ensemble)
    note = f"The workbook has only the {len(kept):,} of the model's {len(ensemble.inputs):,} features that it uses."
    return replace(model, ensemble=narrow, native=native, notes=(*model.notes, note))


def accepted_record(ensemble: Ensemble) -> np.ndarray:
    """Any one record that the steps take. A column that was always missing takes nothing else."""
    raw = np.array([source.categories[-1] if source.categories else 1.0 for source in ensemble.inputs])
    for feature in ensemble.features:
        steps = up_to_last_refusal(feature.steps)
        if steps and np.isinf(apply_steps(steps, raw[[feature.input]]))[0]:
            raw[feature.input] = np.nan
    return raw
