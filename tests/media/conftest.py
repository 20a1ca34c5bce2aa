"""Tiny random transformers models, and tokenizers that need no download."""

import string

import pytest
from media.servers import Server

WORDS = "the film was not bad good a very it is review : , . ! ' s un ##believ ##able 很 好 cat sat"
LLAMA_CHAT = (
    "{% for m in messages %}{% if m.role == 'user' %}<s>[INST] {{ m.content | trim }} [/INST]"
    "{% elif m.role == 'assistant' %} {{ m.content | trim }} </s>"
    "{% elif m.role == 'system' %}<<{{ m.content }}>>"
    "{% elif m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}{% endfor %}"
)


@pytest.fixture(autouse=True)
def _seeded():
    torch = pytest.importorskip("torch")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.fixture(scope="session")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="session")
def wordpiece(transformers):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    return transformers.BertTokenizer({token: i for i, token in enumerate(tokens)})


@pytest.fixture(scope="session")
def byte_pairs(transformers):
    """Like GPT-2's: spaces join the next word, and rare characters take several tokens."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|end|>"], initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(["the cat sat on the mat and the film was not bad"], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<|end|>")


@pytest.fixture
def llama_chat(transformers):
    """Like Llama 2's: it adds a start token, and its template writes a space before a reply."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace(prepend_scheme="first")
    specials = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    trainer = trainers.BpeTrainer(
        special_tokens=[*specials.values()],
        initial_alphabet=[*string.printable],
        show_progress=False,
    )
    backend.train_from_iterator(["the cat sat on the mat and the film was not bad"], trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=LLAMA_CHAT, **specials
    )


@pytest.fixture
def serve():
    """Starts servers on loopback, and stops them."""
    started = []
    yield lambda reply=None: started.append(Server(reply)) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def bert(transformers, wordpiece):
    config = transformers.BertConfig(
        vocab_size=len(wordpiece),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=32,
        initializer_range=0.5,
        id2label={0: "sour", 1: "sweet"},
    )
    return transformers.BertForSequenceClassification(config).eval()


@pytest.fixture
def causal(transformers, byte_pairs):
    def make(architecture="GPT2LMHeadModel", **options):
        kind = getattr(transformers, architecture)
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes |= {"num_key_value_heads": 1, "head_dim": 8, "intermediate_size": 16, "ffn_dim": 16}
        spread = {"initializer_range": 0.5, "init_std": 0.5}
        ends = {"bos_token_id": 0, "eos_token_id": 0, "vocab_size": len(byte_pairs)}
        config = kind.config_class(**sizes | spread | ends | options)
        return kind(config).eval()

    return make


@pytest.fixture
def resnet(transformers):
    config = transformers.ResNetConfig(
        embedding_size=4,
        hidden_sizes=[8],
        depths=[1],
        id2label={0: "tabby, tabby cat", 1: "daisy", 2: "pagoda"},
    )
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 24}, crop_pct=0.75)
    return transformers.ResNetForImageClassification(config).eval(), processor


@pytest.fixture
def packs(monkeypatch):
    """The tokens in each pack that goes through a language model's tree of prefixes."""
    from harsanyi._masking.text import continuation

    sizes, run = [], continuation.run_pack

    def counted(model, ids, *rest):
        sizes.append(len(ids))
        return run(model, ids, *rest)

    monkeypatch.setattr(continuation, "run_pack", counted)
    return sizes
