import json
import math

import pytest

from watchbill_client import _exact
from watchbill_client._secrets import without_secrets


@pytest.mark.parametrize("name", ["NaN", "Infinity", "-Infinity"])
def test_blanking_a_secret_keeps_a_record_with_a_number_that_json_lacks(name):
    source = json.dumps({"authorization": "secret", "score": float(name)}).encode()
    assert without_secrets(source) == b'{"authorization":"","score":%s}' % name.encode()


def test_such_a_number_is_neither_asked_about_nor_given_to_a_handler():
    with pytest.raises(ValueError, match="not JSON compliant"):
        _exact.dumps({"amount": math.nan})
    with pytest.raises(ValueError, match="must be finite"):
        _exact.with_floats(_exact.loads('{"amount": NaN}'))
