import os
import subprocess
import sys

from tests.support import real_engine


def run_offline(arguments, folder, **variables):
    """Runs a Python program that uses Hugging Face's libraries and a server on loopback, and nothing else."""
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_CACHE": str(folder)}
    environment = os.environ | real_engine.ENVIRONMENT | offline | {"NO_PROXY": "127.0.0.1", "OPENAI_API_KEY": "none"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
