"""The JSON of TF Serving's REST predict call, in its row and columnar forms."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic_core
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from rankloom.serving.protocol import invalid, numpy_type
from rankloom.serving.server.service import check_input_names

# By NumPy's kind of type: the JSON values that may stand for it, and their name.
_ACCEPTED: dict[str, tuple[set[type], str]] = {
    "O": ({str, dict}, "strings"),
    "f": ({float, int}, "numbers"),
    "i": ({int}, "integers"),
    "b": ({bool}, "booleans"),
}


def parse_body(body: bytes) -> dict[str, Any]:
    try:
        document = pydantic_core.from_json(body, allow_inf_nan=True)
    except ValueError as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise invalid("The body must be an object with either 'instances' or 'inputs'")
    if not isinstance(document.get("signature_name", ""), str):
        raise invalid("'signature_name' key must be a string value")
    return document


def read_inputs(document: Mapping[str, Any], signature: SignatureDef) -> dict[str, np.ndarray]:
    if "inputs" in document:
        columns = _by_name(document["inputs"], signature)
        # In this form alone, TF Serving passes over inputs that it does not know.
        check_input_names(columns.keys() & signature.inputs, signature)
    else:
        if not (isinstance(document["instances"], list) and document["instances"]):
            raise invalid("'instances' must be a list of at least one row")
        rows = [_by_name(row, signature) for row in document["instances"]]
        for names in set(map(tuple, rows)):
            check_input_names(names, signature)
        columns = {name: [row[name] for row in rows] for name in signature.inputs}
    return {
        name: _to_array(name, columns[name], numpy_type(expected.dtype))
        for name, expected in signature.inputs.items()
    }


def _by_name(value: object, signature: SignatureDef) -> dict[str, object]:
    if isinstance(value, dict) and value.keys() != {"b64"}:
        return value
    if len(signature.inputs) != 1:
        raise invalid(f"Expected an object with the inputs {sorted(signature.inputs)}")
    return dict.fromkeys(signature.inputs, value)


def _to_array(name: str, value: object, dtype: np.dtype) -> np.ndarray:
    accepted, kind = _ACCEPTED[dtype.kind]
    try:
        array = np.array(value, object)
        cells = array.ravel().tolist()
        found = set(map(type, cells))
        if dict in found & accepted:
            return np.array(list(map(_from_base64, cells)), object).reshape(array.shape)
        if found <= accepted:
            with np.errstate(over="ignore"):
                return array.astype(dtype, copy=False)
    except (ValueError, OverflowError, KeyError, TypeError):
        pass
    raise invalid(f"Input {name} must hold only {kind}, in lists of equal length")


def _from_base64(cell: Any) -> str | bytes:
    return cell if isinstance(cell, str) else base64.b64decode(cell["b64"], validate=True)


def write_outputs(outputs: Mapping[str, np.ndarray], as_rows: bool) -> bytes:
    """A lone output is written bare, without its name."""
    columns = {name: array.tolist() for name, array in outputs.items()}
    result: object
    if len(columns) == 1:
        (result,) = columns.values()
    elif as_rows:
        if len({array.shape[:1] for array in outputs.values()} - {()}) != 1:
            raise invalid("The outputs differ in their first dimension: use 'inputs'")
        result = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    else:
        result = columns
    return pydantic_core.to_json({"predictions" if as_rows else "outputs": result})
