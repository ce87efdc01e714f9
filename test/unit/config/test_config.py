import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from o2exp_ros.config.errors import InputError
from o2exp_ros.config.reading import FIELDS, flattened, overridden, read_settings
from o2exp_ros.config.settings import Settings
from support import ROOT

NUMBERS = [name for name, field in FIELDS.items() if field.metadata["low"] is not None]


@given(st.sampled_from(NUMBERS), st.floats(0, 1))
def test_a_value_in_range_changes_that_setting_alone(name, share):
    low, high = FIELDS[name].metadata["low"], FIELDS[name].metadata["high"]
    value = type(FIELDS[name].default)(low + share * (high - low))
    assert flattened(overridden(Settings(), {name: value})) == flattened(Settings()) | {name: value}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    text = "# période\r\nlearn:\r\n  period: 60\r\n  learning_rate: 1e-4\r\ndetect:\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    learn = read_settings(tmp_path / "c.yaml").learn
    assert (learn.period, learn.learning_rate) == (60.0, 1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no settings"),
        ("learn: {perod: 5}", "did you mean learn.period"),
        ("learn: {period: 0}", "learn.period must be from 1"),
        ("learn: {period: .nan}", "learn.period must be from 1"),
        ("learn:\n  period: 1,5", "must be a number"),
        ("learn: {steps: true}", "must be a whole number"),
        ("learn: {period: 5}\nlearn: {steps: 9}", "line 2: learn is given twice"),
        ("detect: {engine: gpu}", "must be one of auto, cuda"),
        ("learn: [", "not valid YAML"),
    ],
)
def test_a_bad_config_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=f"c.yaml: .*{cause}"):
        read_settings(tmp_path / "c.yaml")


def test_the_shipped_config_lists_every_setting_with_its_default_and_meaning():
    path = ROOT / "config" / "defaults.yaml"
    text = path.read_text()
    assert {f"{part}.{key}" for part, body in yaml.safe_load(text).items() for key in body} == set(FIELDS)
    assert read_settings(path) == Settings()
    assert all(field.metadata["about"] in text for field in FIELDS.values())
