"""Each client call as a generator that yields requests and is sent the responses.

It does no input or output itself, so the blocking and the asyncio client share all of it.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

import grpc
import numpy as np
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from rankloom.errors import InputError, NewerFormatError
from rankloom.serving.client.inputs import NamedArrays
from rankloom.serving.client.results import Reply, VersionStatus
from rankloom.serving.description import LOOKUP, MAX_CANDIDATES, Description
from rankloom.serving.protocol import ServingError, fill_tensor, read_tensor
from rankloom.serving.questions import Question

Result = TypeVar("Result")
Call = Generator[PredictRequest | GetModelStatusRequest, Any, Result]

_MAX_VERSION_CHANGES = 5
_MAY_MEAN_NEW_INPUTS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION)


class _Described(NamedTuple):
    version: int
    description: Description


class _VersionChangedError(Exception):
    """Two requests of one question were answered by different versions."""


class Calls:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._known: _Described | None = None

    def ask(self, question: Question[Result]) -> Call[Result]:
        """Asks again, with the new inputs, if the version in service turns out to have changed.

        One version answers all of a question's requests, or they are all sent again.
        """
        known = self._known or (yield from self._learn())
        for _ in range(_MAX_VERSION_CHANGES):
            description = known.description
            versions: set[int] = set()
            try:
                keys = question.lookup_inputs(description)
                found = (yield from self._run_in_parts(LOOKUP, keys, versions)) if keys else {}
                encoded = question.encode(description, found)
                outputs = yield from self._run_in_parts(
                    encoded.signature, encoded.tensors, versions
                )
            except _VersionChangedError:
                known = yield from self._learn()
                continue
            except (InputError, ServingError) as error:
                if isinstance(error, ServingError) and error.code not in _MAY_MEAN_NEW_INPUTS:
                    raise
                tried, known = known, (yield from self._learn())
                if known.version == tried.version:
                    raise
                continue
            if versions != {known.version}:
                known = yield from self._learn()
            if known.description == description:
                return question.decode(description, outputs, Reply(versions.pop(), encoded.ignored))
        raise ServingError(grpc.StatusCode.UNAVAILABLE, "The model's version keeps changing")

    def describe(self) -> Call[Description]:
        return (yield from self._learn()).description

    def status(self) -> Call[list[VersionStatus]]:
        response = yield GetModelStatusRequest(model_spec=self._spec)
        state_name = ModelVersionStatus.State.Name
        return [
            VersionStatus(entry.version, state_name(entry.state), entry.status.error_message)
            for entry in response.model_version_status
        ]

    def _learn(self) -> Call[_Described]:
        version, outputs = yield from self._run("describe", {"request": np.array([b""], object)})
        try:
            description = Description.parse(outputs["description"][0], f"Version {version}")
        except NewerFormatError as error:
            raise ServingError(grpc.StatusCode.UNIMPLEMENTED, str(error)) from None
        self._known = known = _Described(version, description)
        return known

    def _run_in_parts(
        self, signature: str, tensors: NamedArrays, versions: set[int]
    ) -> Call[NamedArrays]:
        """Keeps each request within the limit of rows. Adds the versions that answered."""
        parts = []
        for start in range(0, len(next(iter(tensors.values()))), MAX_CANDIDATES):
            part = {name: array[start : start + MAX_CANDIDATES] for name, array in tensors.items()}
            version, outputs = yield from self._run(signature, part)
            versions.add(version)
            if len(versions) > 1:
                raise _VersionChangedError
            parts.append(outputs)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _run(self, signature: str, tensors: NamedArrays) -> Call[tuple[int, dict[str, np.ndarray]]]:
        request = PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature
        for name, array in tensors.items():
            fill_tensor(request.inputs[name], array)
        response = yield request
        outputs = {name: read_tensor(tensor) for name, tensor in response.outputs.items()}
        return response.model_spec.version.value, outputs
