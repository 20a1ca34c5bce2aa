"""`explain` on images, against the model's bare forward passes on ready-made batches.

The bare passes use the fastest of several batch sizes. "explain" includes making the game. The
small networks have random weights and inputs of MNIST's and CIFAR-10's shapes; time depends on
neither.
"""

import logging

import torch
import transformers
from common import mlp, race
from sklearn.datasets import load_sample_image
from torch import nn

import harsanyi as hs
from harsanyi import bayes


def lenet():
    layers = [nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU()]
    head = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), *head).eval()


def compare(label, model, image, sizes, rounds, **options):
    game = hs.image(model, image, **options)
    n, shape = len(game.names), game.baseline.shape

    def bare(batch):
        with torch.no_grad():
            for _ in range(2**n // len(batch)):
                model(batch)

    def explain():
        hs.explain(hs.image(model, image, **options), budget=2**n)

    jobs = {size: lambda batch=torch.rand(size, *shape): bare(batch) for size in sizes}  # noqa: B008
    seconds = race(jobs | {"explain": explain}, rounds)
    ours, floor = seconds.pop("explain"), min(seconds.values())
    print(f"{label:34} {n:7} {floor:8.3f} {ours:10.3f} {ours / floor:7.2f} {floor / ours:8.1f}")


def main():
    logging.getLogger("harsanyi").setLevel(logging.ERROR)
    transformers.logging.disable_progress_bar()
    print(f"{torch.get_num_threads()} threads")
    print(f"{'':34} patches   bare s  explain s   ratio  speed-up")
    network = nn.Sequential(nn.Flatten(), *mlp(784, layers=5, outputs=10)).eval()
    digit, sizes, bnn = torch.rand(1, 28, 28), (1024, 4096), bayes.MeanField(network)
    compare("MLP-5, folded", network, digit, sizes, 15, grid=4)
    compare("MLP-5, 10 draws apart, folded", bnn.per_draw(10), digit, sizes[:1], 2, grid=4)
    compare("MLP-5, 10 draws pooled, folded", bnn.predictive(10), digit, sizes[:1], 2, grid=4)
    network.register_forward_hook(lambda *args: None)
    compare("MLP-5 with a hook (plain path)", network, digit, sizes, 15, grid=4)
    compare("LeNet (plain path)", lenet(), torch.rand(3, 32, 32), (64, 256), 5, grid=8, sample=12)
    resnet = transformers.pipeline("image-classification", "microsoft/resnet-50", device="cpu")
    options = {"grid": (2, 3), "preprocess": resnet.image_processor}
    compare(
        "ResNet-50 (plain path)", resnet.model, load_sample_image("china.jpg"), (4, 8), 1, **options
    )


if __name__ == "__main__":
    main()
