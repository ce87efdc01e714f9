import pytest

from o2exp_ros.config.errors import InputError
from o2exp_ros.discovery.vocabulary import BACKGROUND_HEADING, read_headings
from o2exp_ros.model.model_file import read_whole_model


def test_the_shipped_vocabulary_is_wide_and_covers_the_base_classes():
    headings = list(read_headings().values())
    assert len(headings) - headings.count(BACKGROUND_HEADING) >= 150
    assert {info.name for info in read_whole_model(None).classes} <= set(headings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_adds_names_and_moves_them(tmp_path, encoding):
    text = "Fish:\r\n- Shark\r\nmolluscs: [帆立貝,  queen   conch ]\r\n"
    (tmp_path / "v.yaml").write_bytes(text.encode(encoding))
    expected = read_headings() | {"Shark": "fish", "帆立貝": "molluscs", "queen conch": "molluscs"}
    del expected["shark"]
    assert read_headings(str(tmp_path / "v.yaml")) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no names"),
        ("conch\nwhelk", "holds no names"),
        ("molluscs: conch", "molluscs needs a list"),
        ("molluscs: [no, conch]", "in quotes"),
        ("molluscs: ['']", "1 to 80"),
        ("a: [x]\na: [y]", "given twice"),
        (f"many: {[f'n{n}' for n in range(2001)]}", "the most is 2000"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "v.yaml").write_text(text)
    with pytest.raises(InputError, match=f"v.yaml: .*{cause}"):
        read_headings(str(tmp_path / "v.yaml"))
