import pytest

from sessions.domain.call_ids import is_provider_call_id


@pytest.mark.parametrize(
    "call_id", ["call_Vq3mXr8ZkT1bNw6LhJd04sYe", "toolu_01A09q90qw90lq917835lq9", "fc_" + "9f" * 24]
)
def test_a_known_prefix_and_twenty_random_characters_name_one_call(call_id):
    assert is_provider_call_id(call_id)


@pytest.mark.parametrize(
    "call_id",
    ["call_0", "refund-1042", "call_refund_for_order_1042", "call_" + "1".zfill(24), "own_Vq3mXr8ZkT1bNw6LhJd04sYe"],
)
def test_an_id_that_an_application_made_up_does_not(call_id):
    assert not is_provider_call_id(call_id)
