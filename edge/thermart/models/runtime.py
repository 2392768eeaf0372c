"""A model file, checked and opened in ONNX Runtime, which no other module imports."""

import hashlib
from pathlib import Path

import onnxruntime

from thermart.domain.arrays import Float32Array
from thermart.errors import ThermartError
from thermart.models.card import CARD_KEY, check_seal, decode_card

ONNX_RUNTIME_VERSION: str = onnxruntime.__version__
SHIPPED_DIRECTORY = Path(__file__).parent
_MAX_FILE_BYTES = 2**30


def open_session(
    content: bytes, *, threads: int = 1, arena: bool = True
) -> onnxruntime.InferenceSession:
    """Open a CPU session whose idle threads do not spin, which frees the cores for the analysis."""
    # ORT_DISABLE_TELEMETRY has no effect if the program imported onnxruntime before thermart.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # An arena would keep the detector's 25 MB allocated between its infrequent calls.
    options.enable_cpu_mem_arena = arena
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class OnnxModel:
    """A network from `thermart export`; a corrupt file or one of another `kind` is rejected.

    Attributes
    ----------
    name : str
        The file's name.
    sha256 : str
        Hash of the file.
    card : Card
    input_shapes : dict
        Shape of each input; a dynamic axis is a string.
    """

    def __init__(self, path: Path, *, kind: str | None = None, threads: int = 1) -> None:
        if not path.is_file():
            raise ThermartError(f"there is no model file {path}")
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ThermartError(f"{path} is over 1 GB, too large to be a Thermart model")
        content = path.read_bytes()
        check_seal(content, str(path))
        try:
            self._session = open_session(content, threads=threads, arena=kind != "detector")
        except Exception as error:  # ONNX Runtime's errors share no other base
            cause = " ".join(str(error).split())
            raise ThermartError(f"ONNX Runtime cannot open {path}: {cause}") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.card = decode_card(metadata.get(CARD_KEY, ""), str(path))
        if kind not in (None, self.card.kind):
            raise ThermartError(f"{path} is a {self.card.kind} model, expected a {kind} model")
        self.name = path.name
        self.sha256 = hashlib.sha256(content).hexdigest()
        self.input_shapes: dict[str, list[int | str]] = {
            port.name: port.shape for port in self._session.get_inputs()
        }

    def run_inference(self, **inputs: Float32Array) -> list[Float32Array]:
        """Return the network's outputs. This method is thread-safe."""
        outputs: list[Float32Array] = self._session.run(None, inputs)
        return outputs

    def run_named_inference(self, **inputs: Float32Array) -> dict[str, Float32Array]:
        """Return the outputs of `run_inference` by name."""
        names = (port.name for port in self._session.get_outputs())
        return dict(zip(names, self.run_inference(**inputs), strict=True))

    def check_unit(self, unit: str) -> None:
        """Raise a `ThermartError` if `unit` differs from the unit of the training frames."""
        if self.card.unit not in (None, unit):
            raise ThermartError(
                f"{self.name} was trained on {self.card.unit} and these frames are in {unit}; "
                "train it on a recording from this camera"
            )
