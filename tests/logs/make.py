"""Writes the logs in this folder by running each tool against a scripted server on loopback.

Needs inspect-ai, pydantic-evals and openai, and `promptfoo` on the PATH. The server gets the sums
1+1 to 6+6. It answers 5+5 with a wrong number and 6+6 with a word, and refuses 4+4 with a 400.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
SUMS = {f"{n}+{n}": str(2 * n) for n in range(1, 7)}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.dumps(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"])
        question = re.search(r"\d\+\d", asked)[0]
        text = {"5+5": "11", "6+6": "twelve"}.get(question, SUMS[question])
        if "GRADE" in asked:
            text, question = "GRADE: C", ""
        message = {"role": "assistant", "content": text}
        body = {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": "gpt-4o-mini",
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
        data = json.dumps({"error": {"message": "no"}} if question == "4+4" else body).encode()
        self.send_response(400 if question == "4+4" else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def inspect_log():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.scorer import match, model_graded_qa

    samples = [Sample(question, target=answer, id=question) for question, answer in SUMS.items()]
    task = Task(samples, scorer=[match(), model_graded_qa()], name="sums", epochs=2, fail_on_error=False)
    model = get_model("openai/gpt-4o-mini", responses_api=False)
    shutil.copy(eval(task, model=model, display="none", log_dir="logs")[0].location, "inspect.eval")


def pydantic_report():
    from openai import OpenAI
    from pydantic_evals import Case, Dataset, increment_eval_metric
    from pydantic_evals.evaluators import EqualsExpected, Evaluator
    from pydantic_evals.reporting import EvaluationReportAdapter

    class IsNumber(Evaluator):
        def evaluate(self, ctx):
            return ctx.output.isdecimal()

    def add(question):
        messages = [{"role": "user", "content": question}]
        reply = OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
        increment_eval_metric("requests", 1)
        increment_eval_metric("input_tokens", reply.usage.prompt_tokens)
        return reply.choices[0].message.content

    cases = [Case(name=one, inputs=one, expected_output=answer) for one, answer in SUMS.items()]
    dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected(), IsNumber()])
    report = json.loads(
        EvaluationReportAdapter.dump_json(dataset.evaluate_sync(add, repeat=2, progress=False))
    )
    for failure in report["failures"]:
        failure["error_stacktrace"] = ""
    (HERE / "pydantic_evals.json").write_text(json.dumps(report) + "\n")


def promptfoo_results():
    is_number = {"type": "regex", "value": r"^\d+$", "metric": "is_number"}
    config = {
        "prompts": ["{{sum}}", "Add: {{sum}}"],
        "providers": ["openai:chat:gpt-4o-mini"],
        "tests": [
            {"vars": {"sum": one}, "assert": [{"type": "equals", "value": answer}, is_number]}
            for one, answer in SUMS.items()
        ],
    }
    Path("promptfooconfig.json").write_text(json.dumps(config))
    subprocess.run(["promptfoo", "eval", "--repeat", "2", "--no-cache", "-o", "out.json"], check=False)
    (HERE / "promptfoo.json").write_text(json.dumps(json.loads(Path("out.json").read_text())) + "\n")


def without_tracebacks(source, target):
    """A traceback names the folders of the machine that ran the tool."""
    from inspect_ai.log import read_eval_log, write_eval_log

    text = re.sub(
        r'"(traceback(?:_ansi)?)":"(?:[^"\\]|\\.)*"', r'"\1":""', read_eval_log(source).model_dump_json()
    )
    write_eval_log(type(read_eval_log(source)).model_validate_json(text), str(target))


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "OPENAI_API_KEY": "none",
            "PROMPTFOO_CONFIG_DIR": folder,
            **{
                f"PROMPTFOO_DISABLE_{one}": "1"
                for one in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
            },
        }
        inspect_log()
        without_tracebacks("inspect.eval", HERE / "inspect.eval")
        pydantic_report()
        promptfoo_results()
