import numpy as np
from ml_collections import ConfigDict

from cond_attention.data.preparation.batches import training_batches


def test_batches_are_a_function_of_seed_and_step():
    def batches(seed, steps):
        config = ConfigDict({"seed": seed, "train": {"batch_size": 4}})
        return list(training_batches(list(range(10, 20)), lambda _, batch: batch, config, steps, 4))

    whole = batches(0, range(10))
    assert batches(0, range(7, 10)) == whole[7:]
    assert batches(1, range(10)) != whole
    epochs = np.reshape(whole, (4, 10))
    assert (np.sort(epochs) == np.arange(10, 20)).all()
    assert len(set(map(tuple, epochs))) == 4
