"""He et al. 2019, Table 2, conditional-model-att2: SVHN crops, attention on two layers.

    python -m experiments.main --config=configs/svhn_att2.py[:small|:fast] --config.data.path=SVHN

The paper reports an accuracy of 97.15%, which is very probably per digit.
docs/results.md has our scores and run times, on a subset of SVHN.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"reading_base:{preset}")
    config.data.url = "http://ufldl.stanford.edu/housenumbers"
    return config
