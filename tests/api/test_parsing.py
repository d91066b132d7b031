import pytest

from stowage.api.bento import BentoSpec
from stowage.api.parsing import FieldError, parse


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            {"resources": {"gpu": 0.5}},
            "resources.gpu: expected a whole number, got a decimal number",
        ),
        ({"resources": {"cpu": [1]}}, "resources.cpu: expected a number or text, got a list"),
        ({"resources": "large"}, "resources: expected a mapping, got text"),
        ({"suspend": "later"}, "suspend: expected true or false, got text"),
    ],
)
def test_a_wrong_type_is_named_in_plain_words(spec, message):
    with pytest.raises(FieldError) as caught:
        parse(spec, BentoSpec)
    assert str(caught.value) == message
