"""Migrates a record of model format 1, which commit 8ff157a wrote, to format 2."""

from collections.abc import Mapping
from typing import Any

from kexp.core.arrays import Array

type Record = dict[str, Any]

RECORD_KEYS = {"format", "model", "params", "fitted", "classes"}
MODEL_TAGS = {
    "LeastSquares": "least_squares",
    "KernelRidge": "kernel_ridge",
    "RandomFourierRidge": "random_fourier_ridge",
    "Nystrom": "nystrom",
    "RBFNetwork": "rbf_network",
    "KernelCMAC": "kernel_cmac",
    "LMS": "lms",
    "NLMS": "nlms",
    "RLMS": "rlms",
    "RLS": "rls",
    "ConsecutiveRLS": "consecutive_rls",
    "KLMS": "klms",
    "KRLMS": "krlms",
    "QKLMS": "qklms",
    "KRLS": "krls",
    "CMAC": "cmac",
}
# RadialKernel and ProductKernel each map to several tags, depending on their fields.
PART_TAGS = {
    "Function": "function",
    "Polynomials": "polynomial_features",
    "RandomFourier": "random_fourier_features",
    "KernelBasis": "kernel_basis",
    "FourierGrid": "fourier_grid",
    "Quantiser": "quantizer",
    "OverlayCells": "overlay_cells",
    "GridLookup": "grid_lookup",
    "TriangleKernel": "triangle_kernel",
    "QuantisedKernelBasis": "quantized_kernel_basis",
}
RENAMED_FIELDS = {
    "centres": "centers",
    "centre": "center",
    "reach": "radius",
    "quantiser": "quantizer",
}
RENAMED_STATE = {
    "flat_targets": "has_1d_target",
    "n_inputs": "input_count",
    "n_targets": "target_count",
}


def migrate_record(record: Record, arrays: Mapping[str, Array]) -> Record:
    """Return the format 2 record. Arrays that it derives from `arrays` are inlined."""
    if record.keys() != RECORD_KEYS:
        raise KeyError(record.keys() ^ RECORD_KEYS)
    state = {RENAMED_STATE.get(key, key): value for key, value in record["fitted"].items()}
    state["function"] = _migrate_part(state["function"])
    if "calibration" in state:  # one matrix, with a column per target
        errors = list(arrays[state.pop("calibration")["$array"]].T)
        state["calibrator"] = _build_node("conformal_calibrator", sorted_errors=errors)
    unfitted = _build_node(MODEL_TAGS[record["model"]], **record["params"])
    model = unfitted | {"state": state}
    if record["classes"] is not None:
        wrapper_state = {"estimator": model, "classes": record["classes"]}
        model = _build_node("classifier", estimator=unfitted) | {"state": wrapper_state}
    return {"format": 2, "model": model}


def _build_node(tag: str, /, **arguments: Any) -> Record:
    return {"$type": tag, "arguments": arguments}


def _migrate_part(value: Any) -> Any:
    if not (isinstance(value, dict) and "$part" in value):
        return value
    part: Record = value
    fields = {RENAMED_FIELDS.get(key, key): _migrate_part(item) for key, item in part.items()}
    match fields.pop("$part"):
        case "RadialKernel":
            return _build_node(f"{fields.pop('name')}_kernel", **fields)
        case "ProductKernel" if fields["constant"] == 0:  # sigma and degree were always 1
            return _build_node("linear_kernel", origin=fields["origin"])
        case "ProductKernel":  # the constant was always 1, and the origin 0
            return _build_node("polynomial_kernel", sigma=fields["sigma"], degree=fields["degree"])
        case class_name:
            return _build_node(PART_TAGS[class_name], **fields)
