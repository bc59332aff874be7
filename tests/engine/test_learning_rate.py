"""The learning rate follows the optimiser and the batch size, unless the user gives it."""

import pytest
from helpers import configured, tiny_flags

from cond_attention.engine.learning_rate import announce_learning_rate, choose_learning_rate
from cond_attention.settings.loading import CONFIGS_FOLDER, names_in


@pytest.mark.parametrize(
    ("name", "settings", "wanted"),
    [
        ("reader", {"optimizer.name": "adam"}, 3e-4),
        ("reader", {"optimizer.name": "muon"}, 1e-3),
        ("svhn_att2:small", {"optimizer.name": "sgd"}, 2e-2),
        ("svhn_att2:small", {"optimizer.name": "muon"}, 3e-3),
        ("svhn_att2:fast", {"train.batch_size": 4 * 96}, 2e-3),
        ("coco_cond:fast", {"train.batch_size": 8}, 5e-4),
        ("svhn_att2", {"train.batch_size": 512}, 1e-4),
    ],
)
def test_the_rate_suits_the_run(name, settings, wanted):
    choose_learning_rate(config := configured(name, settings))
    assert config.optimizer.learning_rate == pytest.approx(wanted)


def test_our_configs_keep_their_rates_and_get_no_warning(capsys):
    fast = ["svhn_att2:fast", "coco_cond:fast", "coco_text_sentence:fast"]
    for name in [
        *names_in(CONFIGS_FOLDER),
        *(f"{name}:small" for name in names_in(CONFIGS_FOLDER)),
        *fast,
    ]:
        choose_learning_rate(config := configured(name, {}))
        announce_learning_rate(config.optimizer)
        assert (config, capsys.readouterr().err) == (configured(name, {}), "")


@pytest.mark.slow
@pytest.mark.parametrize(("given", "said"), [(True, "0.0001"), (False, "0.02")])
def test_a_run_names_both_and_warns_of_a_given_rate_that_does_not_suit(
    cli, folder, tmp_path, given, said
):
    changes = {"train.steps": 1, "optimizer.name": "sgd", "optimizer.learning_rate": 1e-4}
    flags = [x for x in tiny_flags(folder, **changes) if given or "learning_rate" not in x]
    _, out, err = cli("train", *flags, f"--workdir={tmp_path}")
    assert (f"Optimiser: sgd, learning rate {said}\n" in out, "very low for sgd" in err) == (
        True,
        given,
    )
