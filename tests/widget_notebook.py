"""A notebook with every widget, on a scripted model."""

SETUP = """
import harnesslab as hl

replies = {"a": ["Paris"], "b": ["<img src=x onerror=alert(1)> Rom", "Rome"], "c": ["Lima Peru"], "d": ["?"]}
cases = [hl.Case(*row) for row in [("a", {"land": "France"}, "Paris"), ("b", {"land": "Italy"}, "Rome"),
                                   ("c", {"land": "Peru"}, "Lima"), ("d", {"land": "Chad"}, "Ndjamena")]]
model = hl.testing.ScriptedModel(lambda call: replies[call.place.case][-1 if call.place.attempt > 1 else 0])
def is_name(output, inputs):
    return hl.Verdict(output[0].isalpha(), "it is no name")
step = hl.Step("capital", hl.Prompt("The capital of {land}?"), check=is_name, retries=1)
task = hl.compose([hl.measure(step, cases, model=model, progress=False), hl.Assumed(0.8, name="reply")])
"""
MORE = (
    "log = hl.Attempts.of(task.attempts.frame.assign(correct=None))\n"
    'hl.labels.widget(log, "labels.xlsx", rejected=None)',
    "task",
    "from harnesslab import lab\nlab.save(task)",
)


def write_notebook():
    import nbformat  # Like papermill, it would add seconds to collecting the quick tests.

    cells = [nbformat.v4.new_code_cell(code) for code in (SETUP, "task.explore()", "task.browse()", *MORE)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), "w.ipynb")
