"""A very wide model, such as one trained on words or hashes, cut down to the features that it uses."""

from dataclasses import replace

import numpy as np

from tree2xl.expression.evaluation import Values, refusing_parts
from tree2xl.ir import Ensemble, Split, Tree
from tree2xl.readers.model import Model


def narrowed(model: Model) -> Model:
    ensemble = model.ensemble
    features = sorted({split.feature for tree in ensemble.trees for split in tree.splits}) or [0]
    kept = sorted({index for feature in features for index in ensemble.features[feature].inputs})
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
        features=tuple(ensemble.features[old].renumbered(new_input) for old in features),
        trees=tuple(map(renumbered, ensemble.trees)),
        importances=tuple(ensemble.importances[old] for old in features) if ensemble.importances else (),
        columns=replace(ensemble.columns, positions=tuple(kept), width=len(ensemble.inputs)),
    )
    native = model.native and model.native.over(narrow.inputs, kept, features)
    if native and model.native:
        native.filler[model.native.places] = accepted_record(ensemble)
    note = f"The workbook has only the {len(kept):,} of the model's {len(ensemble.inputs):,} features that it uses."
    own_names = tuple(model.own_names[index] for index in kept) if model.own_names else ()
    return replace(model, ensemble=narrow, native=native, own_names=own_names, notes=(*model.notes, note))


def accepted_record(ensemble: Ensemble) -> np.ndarray:
    """Any one record that the steps take. A column that was always missing takes nothing else."""
    raw = np.array([source.categories[-1] if source.categories else 1.0 for source in ensemble.inputs])
    for feature in ensemble.features:
        if any(np.isinf(Values.of_inputs(raw[None])[part])[0] for part in refusing_parts(feature.expression)):
            raw[feature.input] = np.nan
    return raw
