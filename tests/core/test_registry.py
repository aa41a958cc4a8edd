import pytest

from kexp.core.errors import InputError
from kexp.core.registry import Registry


def define_class():
    class Cauchy: ...

    return Cauchy


@pytest.fixture
def registry():
    registry = Registry("kernel")
    registry.register("cauchy")(define_class())
    return registry


@pytest.mark.parametrize(
    ("name", "hint"), [("cauchi", "Did you mean cauchy?"), (["x"], "Choose from: cauchy.")]
)
def test_an_unknown_name_gets_a_suggestion(registry, name, hint):
    with pytest.raises(InputError, match="Unknown kernel") as error:
        registry[name]
    assert str(error.value).endswith(hint)


def test_only_the_same_definition_replaces_an_entry(registry):
    redefined = registry.register("cauchy")(define_class())
    with pytest.raises(InputError, match=r"already registered, by .*Cauchy"):
        registry.register("cauchy")(dict)
    assert registry["cauchy"] is redefined


def test_a_decorator_without_a_name_is_an_error(registry):
    with pytest.raises(InputError, match=r'@register_kernel\("my_kernel"\)'):
        registry.register(define_class())
