import json

import pytest

from npucore.graph import KeepList, MixList
from npucore.support.errors import UsageError


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "list"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "norm/Pow\nOpType::Sqrt\n",
        "\ufeffnorm/Pow\r\nOpType::Sqrt",
        "norm/Pow\rOpType::Sqrt\r",
        "\n \t\n  norm/Pow\u00a0\n\nnorm/Pow\n optype :: sqrt \n",
        "NORM/POW\nOPTYPE::SQRT\n",
    ],
)
def test_a_keep_list_means_the_same_however_it_was_saved(saved, text):
    nodes = {"norm/Pow": ["Pow"], "root": ["Sqrt"], "other": ["Pow"]}
    assert KeepList.read(saved(text)).select(nodes) == ({"norm/Pow", "root"}, ())


def test_letter_case_counts_where_it_tells_nodes_apart():
    nodes = {"add": ["Add"], "Add": ["Add"]}
    assert KeepList(["add"]).select(nodes).nodes == {"add"}
    with pytest.raises(UsageError, match="could be 'add' or 'Add'"):
        KeepList(["ADD"]).select(nodes)


def test_entries_that_match_nothing_are_named():
    assert KeepList(["a", "b"], ["Exp"]).select({"a": ["Add"]}).unmatched == ("b", "OpType::Exp")


def test_a_keep_list_is_written_as_atc_reads_it(tmp_path):
    KeepList(["/层/Pow", "aten::add"], ["Exp"]).write(tmp_path / "keep")
    assert (tmp_path / "keep").read_bytes().decode() == "/层/Pow\naten::add\nOpType::Exp\n"
    assert KeepList.read(tmp_path / "keep") == KeepList(["/层/Pow", "aten::add"], ["Exp"])


@pytest.mark.parametrize("name", ["a\nb", " a", "OpType::Add"])
def test_a_name_that_would_be_read_as_another_is_not_written(saved, name):
    path = saved("old\n")
    with pytest.raises(UsageError, match="cannot hold"):
        KeepList([name]).write(path)
    assert path.read_text() == "old\n"


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        (KeepList, "a\nOpType::\n", "line 2"),
        (KeepList, "a\n".encode("utf-16"), "not UTF-8"),
        (KeepList, "a\n".encode("utf-16-le"), "not UTF-8"),
        (MixList, "", "not valid JSON"),
        (MixList, "[]", "must be a JSON object"),
        pytest.param(MixList, "[" * 500_000, "nested too deeply", id="deep"),
        (MixList, '{"blacklist": {}}', "did you mean black-list"),
        (MixList, '{"black-list": {}, "black-list": {}}', "appears twice"),
        (MixList, '{"black-list": {"to-add": "Pow"}}', "must be a list"),
        (MixList, '{"black-list": {"to-add": ["A"], "to-remove": ["a"]}}', "added to and removed"),
        (MixList, '{"black-list": {"to-add": ["A"]}, "white-list": {"to-add": ["A"]}}', "and the"),
        (MixList, '{"gray-list": {"to-remove": ["A"]}}', "added to no other"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, kind, content, cause):
    with pytest.raises(UsageError, match=cause):
        kind.read(saved(content))


@pytest.mark.parametrize(("kind", "mebibytes"), [(KeepList, 16), (MixList, 1)])
def test_size_limits(saved, kind, mebibytes):
    with pytest.raises(UsageError, match=f"larger than {mebibytes} MiB"):
        kind.read(saved(b" " * ((mebibytes << 20) + 1)))


def test_a_mix_list_moves_types_between_colours(saved):
    text = '\ufeff{"Black-List ": {"TO-ADD": [" matmul"], "to-remove": ["Pow", "Conv2D"]},\r\n'
    mix = MixList.read(saved(text + '"white-list": {"to-add": ["Log"]}}\r\n'))
    built_in = {"MatMul": "white", "Pow": "black", "Conv2D": "white", "Log": "black"}
    colours = [mix.colour(op_type, colour) for op_type, colour in built_in.items()]
    assert colours == ["black", "gray", "white", "white"]


def test_a_mix_list_is_written_in_the_vendors_form(tmp_path):
    MixList(black_add=["Exp"], white_remove=["MatMul"]).write(tmp_path / "mix")
    assert json.loads((tmp_path / "mix").read_text()) == {
        "black-list": {"to-add": ["Exp"]},
        "white-list": {"to-remove": ["MatMul"]},
    }
