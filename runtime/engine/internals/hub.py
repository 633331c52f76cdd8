from collections.abc import Callable


def accept_missing_hub_files() -> None:
    """SGLang asks the hub for an optional file many times over. A mirror's bare 404 costs it a traceback and a wait.

    This is no hook, because a hook would replace `retry` in every module that imports it.
    """
    from huggingface_hub.errors import HfHubHTTPError
    from sglang.srt.configs import model_config
    from sglang.srt.utils import retry

    def exists(ask_hub: Callable[[], bool]) -> bool:
        try:
            return ask_hub()
        except HfHubHTTPError as error:
            if error.response.status_code != 404:
                raise
            return False

    model_config.retry = lambda ask_hub, **options: retry(lambda: exists(ask_hub), **options)
