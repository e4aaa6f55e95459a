"""Features and fine-tuning on a GPU, against eager float32 on that GPU, on BreastDM.

The baseline gets its features slice by slice. It fine-tunes on the product's batches, since steps
of one slice would train another network.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from dcenode.models.backbones import best_device
from dcenode.models.methods.base import balanced_weights
from dcenode.models.methods.registry import NetworkOptions, build_method
from dcenode.training.cache import Cache
from dcenode.training.features import describe_cohort
from tests.benchmarks import inputs
from tests.benchmarks.harness import Comparison, Figure, NotRun, timed
from tests.benchmarks.networks import ALEXNET, CPU, DINO, RESNET, Subject, real_cohort

EPOCHS = 5


def run(scratch):
    if not torch.cuda.is_available():
        yield NotRun("features and fine-tuning", "no GPU")
    elif not inputs.breastdm():
        yield NotRun("features and fine-tuning", inputs.NO_DATA)
    else:
        yield from compare(real_cohort(), EPOCHS, torch.cuda.get_device_name())


def compare(cohort, epochs, device_name):
    device = best_device()
    for name in (ALEXNET, RESNET, DINO):
        subject, label = Subject(name, cohort), f"{device_name}, {name}"
        product = subject.product(device)
        yield Comparison(f"{label}, a lesion", subject.slice_by_slice(device), product, speedup=5)
        difference = subject.largest_difference(subject.product(CPU), product)
        yield Figure(f"{label}, largest difference from the CPU", difference, at_most=0.01)
    method = replace(build_method("cnn-finetune", NetworkOptions()), epochs=epochs)
    table = describe_cohort(method, cohort, Cache())
    training = table.rows, table.malignant[table.layout.owner]
    yield Comparison(
        f"{device_name}, fine-tuning {RESNET} for {epochs} epochs",
        timed(fine_tune_plainly, method, *training, device),
        timed(method.train_network, *training, seed=0),
        speedup=2,
    )


def fine_tune_plainly(method, tiles, malignant, device):
    body, width = method.backbone.build()
    network = nn.Sequential(body, nn.Linear(width, 1)).to(device).train()
    settings = {"momentum": method.momentum, "weight_decay": method.weight_decay}
    optimiser = torch.optim.SGD(network.parameters(), method.learning_rate, **settings)
    targets = torch.tensor(malignant, dtype=torch.float32, device=device)
    weights = torch.tensor(balanced_weights(malignant), dtype=torch.float32, device=device)
    order, batches = np.random.default_rng(0), math.ceil(len(tiles) / method.batch_tiles)
    for _ in range(method.epochs):
        for batch in np.array_split(order.permutation(len(tiles)), batches):
            logits = network(method.backbone.as_input(tiles[batch], device).contiguous())[:, 0]
            loss = functional.binary_cross_entropy_with_logits(
                logits, targets[batch], weights[batch]
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return loss.item()  # waits for the GPU
