import pytest

from cond_attention.labelling.conventions import Conventions


@pytest.mark.parametrize(
    ("labels", "reading", "wanted"),
    [
        (["AB12"] * 5, "msh 86-1", "MSH861"),
        (["AB12"] * 4, "msh 86-1", "msh 86-1"),
        (["AB 12"] * 5, "Total due: 3", "TOTAL DUE: 3"),
        (["ab", "Cd"] * 3, "Msh 861", "Msh861"),
        (["1234"] * 5, "-1 234.5 kWh", "-1234.5kWh"),
    ],
)
def test_a_proposal_is_spelt_as_the_labels_are(labels, reading, wanted):
    assert "".join(Conventions(labels).applied(reading)) == wanted
