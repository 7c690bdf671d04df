"""The default embedding model, run by ONNX Runtime."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Thread

import numpy as np

from toolhone.search.embedding import Vectors

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256
_MAX_THREADS = 8
_HUB_WAIT_SECONDS = 5


class OnnxModel:
    """Gives each text's vector, which is the mean of its tokens', and those of its tokens."""

    def __init__(self) -> None:
        tokenizer_file, weights_file = _fetch("tokenizer.json"), _fetch(WEIGHTS)
        # Official builds report to Microsoft unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
        else:  # tokenizers 0.x, which sentence-transformers still requires
            tokenizer.no_padding()  # type: ignore[attr-defined]
            tokenizer.no_truncation()  # type: ignore[attr-defined]
            self._tokenizer = tokenizer  # type: ignore[assignment]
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
        ids = self._tokenizer.encode(text).ids
        tokens = np.array([ids[:-1][: _MAX_TOKENS - 1] + ids[-1:]], np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        states = self._session.run(None, inputs)[0][0]
        return states.mean(axis=0), states[1:-1]  # the first and last only mark the ends


def _fetch(file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, file)
    if isinstance(cached, str):
        return Path(cached)
    _check_reachable(file)
    return Path(hf_hub_download(REPOSITORY, file))


def _check_reachable(file: str) -> None:
    """Raise within seconds where the hub is blocked; a download would retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(REPOSITORY, file)
            answer.set_result(get_hf_file_metadata(url, timeout=_HUB_WAIT_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    # In a thread, because the client's timeout does not cover a stalled name look-up.
    Thread(target=ask, daemon=True).start()
    answer.result(_HUB_WAIT_SECONDS)
