"""The model for English text, run by ONNX Runtime."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from toolhone.search.embedding import Vectors
from toolhone.search.hub import ModelTokenizer, fetch

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256
_MAX_THREADS = 8


class OnnxModel:
    """Gives each text's vector, which is the mean of its tokens', and those of its tokens."""

    def __init__(self) -> None:
        self._tokenize = ModelTokenizer(REPOSITORY, _MAX_TOKENS)
        weights_file = fetch(REPOSITORY, WEIGHTS)
        # Official builds report to Microsoft unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # With one thread there is no pool to spin-wait; texts run side by side instead.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(weights_file), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, texts: Sequence[str]) -> list[tuple[Vectors, Vectors]]:
        if len(texts) == 1:
            return [self._encode(texts[0])]
        with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
            return list(pool.map(self._encode, texts))

    def _encode(self, text: str) -> tuple[Vectors, Vectors]:
        # One text at a time: a quantised model scales its activations by the whole batch,
        # so a text's vector would otherwise depend on its neighbours.
        tokens = np.array([self._tokenize(text)], np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        states = self._session.run(None, inputs)[0][0]
        return states.mean(axis=0), states[1:-1]  # the first and last only mark the ends
