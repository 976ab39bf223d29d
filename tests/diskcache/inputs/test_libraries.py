"""Real libraries touch much that is no input. None of it may cause a miss in the next process."""

import json
import os

import pytest

from tests.support import run_python, write

from .conftest import put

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
    print(json.dumps(report))
"""


@pytest.mark.parametrize("backend", ["eager", pytest.param("inductor", marks=pytest.mark.stress)])
def test_models_datasets_and_compiled_code_hit_until_an_input_changes(backend, folder):
    for name in ("torch", "transformers", "datasets"):
        pytest.importorskip(name)
    os.mkdir("project")
    os.chdir("project")

    def run(comment, *args, **env):
        write(folder / "project/main.py", SCRIPT.format(comment=comment, backend=backend))
        env |= {"UNDERLAY_CACHE_DIR": folder / "cache", "HF_HOME": folder / "downloads"}
        result = run_python("main.py", *args, env=env, timeout=550)
        assert "RuntimeWarning" not in result.stderr
        return json.loads(result.stdout.splitlines()[-1])

    put("table.csv", "a\n1\n"), put("0.txt", "one")
    first = run("first", 1)
    put("notes.txt"), put("beside.py")
    assert run("edited\n", RANK=3, LANG="C") == {
        k: [[], result] for k, (_, result) in first.items()
    }

    put("table.csv", "a\n2\n"), put("0.txt", "two")
    third = run("edited", 2, DOUBLE=1)
    assert {name: reasons for name, (reasons, _) in third.items()} == {
        "embed": ["file `runs/best/model.safetensors` changed"],
        "from_the_hub": [],
        "rows": [f"file `{folder}/project/table.csv` changed"],
        "compiled": ["environment variable `DOUBLE` is now set"],
        "loaded": ["file `0.txt` changed"],
    }
    assert [name for name in first if first[name][1] == third[name][1]] == ["from_the_hub"]
