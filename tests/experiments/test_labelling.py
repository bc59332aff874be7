import pytest

from experiments.checks.labelling import keystrokes


@pytest.mark.parametrize(
    ("proposals", "keys"),
    [
        (["ABC1234"], "Enter"),
        (["ABC1Z34", "A8C1234", "ABC1234"], "Down Down Enter"),
        (["ABC12345"], "End Backspace Enter"),
        (["A8C1234"], "Home Right Delete B Enter"),
        (["XYZ"], "A B C 1 2 3 4 Enter"),
    ],
)
def test_the_played_user_presses_the_fewest_keys(proposals, keys):
    assert keystrokes(proposals, "ABC1234") == len(keys.split())
