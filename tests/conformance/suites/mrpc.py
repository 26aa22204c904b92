"""What accelerate's training scripts would download: a data set, its metric, and some models."""

import importlib.machinery
import random
import sys
import types

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "one", "two", "three", "four"]
ROWS = {"train": 64, "validation": 40, "test": 8}


def save_models(folder):
    """Save them under their names on the Hub, for a folder of that name comes first."""
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "vocab_size": 256}
    bert = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes))
    models = dict.fromkeys(["bert-base-cased", "hf-internal-testing/mrpc-bert-base-cased"], bert)
    gpt2 = transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2, vocab_size=256)
    models["sshleifer/tiny-gpt2"] = transformers.GPT2Model(gpt2)
    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    models["hf-internal-testing/tiny-random-LlamaForCausalLM"] = llama
    folder.mkdir(exist_ok=True)
    (vocabulary := folder / "vocab.txt").write_text("\n".join(WORDS))
    for name, model in models.items():
        model.save_pretrained(folder / name)
        transformers.BertTokenizerFast(str(vocabulary)).save_pretrained(folder / name)


def install():
    import datasets

    datasets.load_dataset = _load_dataset
    evaluate = sys.modules["evaluate"] = types.ModuleType("evaluate")
    evaluate.__spec__ = importlib.machinery.ModuleSpec("evaluate", None)
    evaluate.load = lambda *names: _Metric()


def _load_dataset(*names, split=None):
    import datasets

    draw = random.Random(0)

    def part(count):
        columns = {"idx": list(range(count)), "label": draw.choices([0, 1], k=count)}
        for name in ("sentence1", "sentence2"):
            lengths = (draw.randint(2, 9) for _ in range(count))
            columns[name] = [" ".join(draw.choices(WORDS[5:], k=length)) for length in lengths]
        return datasets.Dataset.from_dict(columns)

    whole = datasets.DatasetDict({name: part(count) for name, count in ROWS.items()})
    return whole[split] if isinstance(split, str) else whole


class _Metric:
    def __init__(self):
        self._pairs = []

    def add_batch(self, predictions, references):
        self._pairs += zip(predictions.tolist(), references.tolist(), strict=True)

    def compute(self):
        pairs, self._pairs = self._pairs, []
        f1 = 2 * pairs.count((1, 1)) / max(sum(map(sum, pairs)), 1)
        return {"accuracy": sum(one == other for one, other in pairs) / len(pairs), "f1": f1}
