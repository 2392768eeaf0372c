"""Conversion of a checkpoint to a sealed ONNX file, verified against torch."""

import logging
import warnings
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from torch import Tensor

from thermart.errors import ThermartError
from thermart.models.card import BLANK_SEAL, CARD_KEY, SEAL_KEY, ModelCard, apply_seal
from thermart.models.runtime import open_session
from thermart.utils.files import write_atomically
from thermart_training.base_network import ExportableNetwork
from thermart_training.checkpoint import Checkpoint, build_network

TOLERANCE = 1e-4
_OPSET_VERSION = 20


def export_checkpoint(checkpoint: Checkpoint, path: Path) -> ModelCard:
    """Export the network of `checkpoint`, recording the number of completed epochs in its card."""
    settings = checkpoint.card.settings | {"epochs": len(checkpoint.history)}
    card = msgspec.structs.replace(checkpoint.card, settings=settings)
    return export_network(build_network(checkpoint), card, path)


def export_network(network: ExportableNetwork, card: ModelCard, path: Path) -> ModelCard:
    """Write `network` to `path`, unless ONNX Runtime and torch differ by more than `TOLERANCE`."""
    network.eval()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        examples = network.create_example_inputs()
        model = _convert_to_onnx(network, examples[0])
        onnx.checker.check_model(model, full_check=True)
        difference = measure_parity(network, model.SerializeToString(), examples)
    if not difference <= TOLERANCE:
        raise ThermartError(
            f"{path} was not written: ONNX Runtime and torch differ by {difference:.2g}, "
            f"and {TOLERANCE:g} is allowed"
        )
    versions = {name: version(name) for name in ("thermart", "torch", "onnx")}
    card = msgspec.structs.replace(card, parity=difference, versions=versions)
    metadata = {CARD_KEY: msgspec.json.encode(card).decode(), SEAL_KEY: BLANK_SEAL}
    onnx.helper.set_model_props(model, metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(apply_seal(model.SerializeToString()))
    return card


def measure_parity(
    network: ExportableNetwork, content: bytes, examples: list[dict[str, Tensor]]
) -> float:
    """Return the maximum difference between `network` and its ONNX form, over the output scale."""
    session = open_session(content)
    differences = []
    for inputs in examples:
        expected = network(**inputs)
        actual = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        for torch_output, onnx_output in zip(
            expected if isinstance(expected, tuple) else (expected,), actual, strict=True
        ):
            same_shape = torch_output.shape == onnx_output.shape
            differences.append(
                np.abs(torch_output.numpy() - onnx_output).max() if same_shape else np.inf
            )
    return float(np.max(differences)) / network.get_output_scale()


def _convert_to_onnx(network: ExportableNetwork, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    # The exporter warns about its own internals, such as unregistered torchvision operators.
    for logger_name in "torch.onnx", "onnx_ir":
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            kwargs=inputs,
            input_names=list(inputs),
            output_names=list(network.output_names),
            dynamic_shapes={name: network.dynamic_axes.get(name) for name in inputs},
            opset_version=_OPSET_VERSION,
            # The optimiser removes `+ 1e-12` as a no-op, which makes constant frames NaN.
            # ONNX Runtime optimises the graph when it loads it.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The debugging metadata includes stack traces, with the source paths of this computer.
    graph = model.graph
    for item in graph, *graph.node, *graph.input, *graph.output, *graph.value_info:
        item.ClearField("metadata_props")
    return model
