"""Semantic search over Python's standard library, or over a folder of your text files."""

import argparse
import logging
import sys
from pathlib import Path

import corpus
import torch  # First: conda's build needs a newer C++ runtime than pip's pyarrow would load.

# isort: split
import pyarrow as pa
import settings
import speedups
import transformers

from underlay import ProfileSession, freeze, memoize, pluralize, span, view


def clean(text):
    # Docstrings are wrapped and indented, and neither carries meaning.
    return " ".join(text.split())


# One cache entry for each text. Its key holds this code, `clean`, `settings.max_length`, the
# model's weights, the tokenizer and the active patch: change any, and the texts are embedded again.
@memoize(each="texts", batch_size=64, progress=True)
def embed(model, tokenizer, texts):
    with span("tokenize"):
        batch = tokenizer(
            [clean(text) for text in texts],
            padding=True,
            truncation=True,
            max_length=settings.max_length,
            return_tensors="pt",
        )
    with span("model", texts=len(texts)), torch.no_grad():
        tokens = model(**batch).last_hidden_state
    # Padding is masked out, so a text's vector does not depend on its batch.
    summed = (tokens * batch["attention_mask"].unsqueeze(-1)).sum(dim=1)
    return torch.nn.functional.normalize(summed, dim=1)


@span("load model")
def load_model():
    transformers.logging.disable_progress_bar()
    for library in "transformers", "huggingface_hub":
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        model = transformers.AutoModel.from_pretrained(settings.model)
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.model)
    except (OSError, ValueError):
        sys.exit(
            f"Could not download or load the model {settings.model!r}; to use a local copy, "
            "name its folder with --model FOLDER or SEARCH_MODEL=FOLDER"
        )
    return freeze(model.eval()), tokenizer  # frozen, so its weights are hashed only once


@span("save")
def save(path, labels, texts, vectors):
    column = view(vectors).arrow()  # the tensor's own memory
    table = pa.table({"label": labels, "text": texts, "embedding": column})
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
    return column


def search(args):
    model, tokenizer = load_model()
    with span("read texts"):
        found = corpus.text_files(args.folder) if args.folder else corpus.standard_library()
        found += [("(added)", text) for text in args.add]
        # Texts of like length share a batch, so that little of it is padding.
        labels, texts = map(list, zip(*sorted(found, key=lambda pair: len(pair[1])), strict=True))

    speedups.show_refusal()
    with speedups.patches, span("embed"):
        misses_before = embed.cache_info().misses
        vectors = embed(model, tokenizer, texts)
        computed = embed.cache_info().misses - misses_before
        question = embed(model, tokenizer, [args.question])
    print(f"{pluralize('text', len(texts))}; computed {pluralize('embedding', computed)}")

    matrix = view(vectors).numpy()
    column = save(args.out / "embeddings.arrow", labels, texts, vectors)
    if vectors.data_ptr() == matrix.ctypes.data == view(column).address:
        print(f"torch, NumPy and Arrow share one {matrix.shape} matrix at {matrix.ctypes.data:#x}")

    with span("rank"):
        scores = matrix @ view(question[0]).numpy()
    print(f"\n{args.question}")
    for index in (-scores).argsort()[: settings.top]:
        print(f"  {scores[index]:.2f}  {labels[index]}: {clean(texts[index])[:70]}")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="how do I copy a directory tree?")
    parser.add_argument("--folder", type=Path, help="search the .txt, .md and .rst files in it")
    parser.add_argument("--add", action="append", default=[], metavar="TEXT", help="one more text")
    parser.add_argument("--model", default=settings.model, help="a model's name or local folder")
    parser.add_argument("--max-length", type=int, default=settings.max_length, metavar="TOKENS")
    parser.add_argument("--out", type=Path, default=Path("out"), help="where files are written")
    args = parser.parse_args()
    try:
        settings.load_config({"model": args.model, "max_length": args.max_length})
    except ValueError as error:
        parser.error(str(error))

    sys.stdout.reconfigure(errors="replace")  # a text may hold what this terminal cannot show
    args.out.mkdir(parents=True, exist_ok=True)
    with ProfileSession(quiet=True) as report:
        search(args)
    print(report)
    report.save(args.out / "trace.json")
    report.save(args.out / "profile.html")
    print(f"\nWrote embeddings.arrow, trace.json (for Perfetto) and profile.html to {args.out}")


if __name__ == "__main__":
    main()
