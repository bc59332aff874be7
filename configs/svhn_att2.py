"""He et al. 2019, Table 2, conditional-model-att2: SVHN crops, attention on two layers.

    python -m experiments.main --config=configs/svhn_att2.py[:small|:fast] --config.data.path=SVHN

Published: 97.15%, very probably per digit. Our scores and run times: docs/results.md.
"""

from ml_collections import ConfigDict

import cond_attention


def get_config(preset: str = "") -> ConfigDict:
    config = cond_attention.get_config(f"reading_base:{preset}")
    config.data.url = "http://ufldl.stanford.edu/housenumbers"
    return config
