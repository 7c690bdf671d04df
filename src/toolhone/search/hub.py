"""A model's files and tokenizer, from the Hugging Face hub or its cache."""

from concurrent.futures import Future
from pathlib import Path
from threading import Thread

_HUB_WAIT_SECONDS = 5


class ModelTokenizer:
    """Gives a text's token ids between the two marks of its ends, `limit` at most in all."""

    def __init__(self, repository: str, limit: int) -> None:
        from tokenizers import Tokenizer

        self._limit = limit
        tokenizer = Tokenizer.from_file(str(fetch(repository, "tokenizer.json")))
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
        else:  # tokenizers 0.x, which sentence-transformers still requires
            tokenizer.no_padding()  # type: ignore[attr-defined]
            tokenizer.no_truncation()  # type: ignore[attr-defined]
            self._tokenizer = tokenizer  # type: ignore[assignment]

    def __call__(self, text: str) -> list[int]:
        ids = self._tokenizer.encode(text).ids
        return [*ids[:-1][: self._limit - 1], *ids[-1:]]


def fetch(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    _check_reachable(repository, file)
    return Path(hf_hub_download(repository, file))


def _check_reachable(repository: str, file: str) -> None:
    """Raise within seconds where the hub is blocked; a download would retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(repository, file)
            answer.set_result(get_hf_file_metadata(url, timeout=_HUB_WAIT_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    # In a thread, because the client's timeout does not cover a stalled name look-up.
    Thread(target=ask, daemon=True).start()
    answer.result(_HUB_WAIT_SECONDS)
