"""Real libraries touch much that is no input. None of it may cause a miss in the next process."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

from tests.support import write
from underlay_diskcache import memoize

from .conftest import follows, put

pytestmark = pytest.mark.native

SCRIPT = """
    import json, os, sys, traceback, warnings
    import datasets, torch, transformers
    from underlay_diskcache import memoize

    # {comment}
    def embed(name):
        model = transformers.AutoModel.from_pretrained(name)
        tokens = transformers.AutoTokenizer.from_pretrained(name)("hello", return_tensors="pt")
        return model(**tokens).last_hidden_state.sum().item()

    def from_the_hub():
        name = "sentence-transformers/all-MiniLM-L6-v2"
        return transformers.AutoConfig.from_pretrained(name).hidden_size

    def rows(stem):
        return datasets.load_dataset("csv", data_files=stem + ".csv")["train"].to_dict()

    def scaled(x):
        return x.sin() * (2 if os.environ.get("DOUBLE") else 1)

    def compiled():
        warnings.warn("a warning shows this line")
        traceback.format_stack()
        return torch.compile(scaled, fullgraph=True, backend="{backend}")(torch.ones(1)).item()

    class Files(torch.utils.data.Dataset):
        def __len__(self): return 1
        def __getitem__(self, index): return open(f"{{index}}.txt").read()

    def loaded():
        workers = dict(num_workers=1, multiprocessing_context="fork")
        return list(torch.utils.data.DataLoader(Files(), **workers))

    def train(seed):
        torch.manual_seed(seed)
        sizes = dict(hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
        config = transformers.BertConfig(vocab_size=9, **sizes)
        transformers.BertModel(config).save_pretrained("runs/best")

    if len(sys.argv) > 1:
        train(int(sys.argv[1]))
        words = "[PAD] [UNK] [CLS] [SEP] [MASK] hello".split()
        transformers.BertTokenizer(dict(zip(words, range(9)))).save_pretrained("runs/best")
        rows("table")  # With its own cache warm, `datasets` never opens the file.

    report = {{}}
    calls = [embed, "runs/best"], [from_the_hub], [rows, "table"], [compiled], [loaded]
    for function, *args in calls:
        cached = memoize(function)
        reasons = cached.explain(*args).reasons
        report[function.__name__] = reasons, cached(*args)
    with open("../report.json", "w") as file:
        json.dump(report, file)
"""
# Each run is a new process, forked once the slow imports are done.
LAUNCHER = """
import json, os, runpy, sys, warnings
import datasets, torch._dynamo, transformers
from transformers import AutoModel, AutoTokenizer, BertModel, BertTokenizer

for line in sys.stdin:
    if not os.fork():
        os.dup2(2, 1)
        sys.argv[1:], variables = json.loads(line)
        os.environ.update({name: str(value) for name, value in variables.items()})
        warnings.filterwarnings("error", "the result of|.*its own key")
        runpy.run_path(os.path.abspath("main.py"), run_name="__main__")
        sys.exit()
    print(os.wait()[1], flush=True)
"""


@pytest.fixture
def launcher(folder):
    for name in ("torch", "transformers", "datasets"):
        if not importlib.util.find_spec(name):
            pytest.skip(f"needs {name}")
    os.mkdir("project")
    os.chdir("project")
    places = {"UNDERLAY_CACHE_DIR": f"{folder}/cache", "HF_HOME": f"{folder}/downloads"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCHER], env=os.environ | places, **pipes
    ) as child:
        yield child


@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=pytest.mark.stress)])
def test_models_datasets_and_compiled_code_hit_until_an_input_changes(backend, folder, launcher):
    def run(comment, *args, **env):
        write(folder / "project/main.py", SCRIPT.format(comment=comment, backend=backend))
        print(json.dumps([args, env]), file=launcher.stdin, flush=True)
        assert launcher.stdout.readline() == "0\n"
        return json.loads((folder / "report.json").read_text())

    put("table.csv", "a\n1\n"), put("0.txt", "one")
    first = run("first", "1")
    put("notes.txt"), put("beside.py")
    assert run("edited\n", RANK=3, LANG="C") == {
        k: [[], result] for k, (_, result) in first.items()
    }

    put("table.csv", "a\n2\n"), put("0.txt", "two")
    third = run("edited", "2", DOUBLE=1)
    top = f"{folder}/project/"  # Some releases of a library make a path absolute before opening it.
    assert {k: [r.replace(top, "") for r in reasons] for k, (reasons, _) in third.items()} == {
        "embed": ["file `runs/best/model.safetensors` changed"],
        "from_the_hub": [],
        "rows": ["file `table.csv` changed"],
        "compiled": ["environment variable `DOUBLE` is now set"],
        "loaded": ["file `0.txt` changed"],
    }
    assert [name for name in first if first[name][1] == third[name][1]] == ["from_the_hub"]


def test_a_template_is_followed_although_its_environment_keeps_it():
    jinja2 = pytest.importorskip("jinja2")
    put("prompts/greet.txt", "Hello {{ name }}")
    os.utime("prompts/greet.txt", (1, 1))
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader("prompts"))
    greet = memoize(lambda name: environment.get_template("greet.txt").render(name=name))
    assert greet("first") == "Hello first"
    follows(greet, "second", edit=lambda: put("prompts/greet.txt", "Howdy {{ name }}"))
    assert greet("first") == "Howdy first"
