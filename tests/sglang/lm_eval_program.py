"""A program: lm-eval scores a small multiple-choice task through a server, and through transformers.

Its arguments are `--model_args` for the server and the checkpoint's folder. It writes ./scores.json.
"""

import json
import sys
from pathlib import Path

import lm_eval
from lm_eval.tasks import TaskManager

QUESTIONS = [
    ("What is the capital of France?", ["Paris", "a bowl of soup", "Münster 🦩"], 0),
    ("What do cows drink?", ["gravel and nails", "water", "静夜思"], 1),
    ("Which of these is a colour?", ["yesterday afternoon", "seventeen forks", "blue"], 2),
    ("What is 97 times 89?", ["8633 exactly, I believe", "9", "a flamingo"], 0),
]


def scores(**model):
    task = {
        "task": "riddles",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "questions.json"}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    manager = TaskManager(include_defaults=False)
    report = lm_eval.simple_evaluate(tasks=[task], task_manager=manager, batch_size=6, bootstrap_iters=0, **model)
    choices = [choice for sample in report["samples"]["riddles"] for choice in sample["filtered_resps"]]
    return {
        "accuracy": report["results"]["riddles"]["acc,none"],
        "loglikelihoods": [loglikelihood for loglikelihood, _ in choices],
        "greedy": [is_greedy for _, is_greedy in choices],
    }


if __name__ == "__main__":
    server_arguments, folder = sys.argv[1:]
    rows = [{"question": question, "choices": choices, "answer": answer} for question, choices, answer in QUESTIONS]
    Path("questions.json").write_text(json.dumps(rows))
    served = scores(model="local-completions", model_args=server_arguments)
    reference = scores(
        model="hf", model_args=f"pretrained={folder},dtype=float32,attn_implementation=eager", device="cpu"
    )
    Path("scores.json").write_text(json.dumps([served, reference]))
