"""acl.json and the environment variables."""

import json
import pickle
from pathlib import Path

import pytest

from npucore.device import Device
from npucore.dump import DumpConfig, DumpConfigError, DumpConfigWarning, read_acl_config
from npucore.support.errors import UsageError

ON = {"dump_path": ".", "dump_op_switch": "on"}
WATCH = {"dump_path": ".", "dump_scene": "watcher"}
OP = {"dump_path": ".", "dump_level": "op"}
VARIABLES = ("ASCEND_DUMP_SCENE", "ASCEND_DUMP_PATH", "ASCEND_WORK_PATH", "NPU_COLLECT_PATH")


@pytest.fixture(autouse=True)
def _clean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


def read(dump):
    Path("acl.json").write_bytes(
        dump if isinstance(dump, bytes) else json.dumps({"dump": dump}).encode()
    )
    return read_acl_config("acl.json")


REFUSED = [
    ("EP0001", "dump must be an object", []),
    ("EP0001", "dump_path is missing", {"dump_op_switch": "on"}),
    ("EP0001", "dump_path is empty", ON | {"dump_path": ""}),
    ("EP0001", "dump_step must be a string", ON | {"dump_step": 3}),
    ("EP0001", "dump_mode is empty", ON | {"dump_mode": ""}),
    ("EP0001", "dump_kernel_data is empty", ON | {"dump_kernel_data": "printf,"}),
    ("EP0001", "dump_stats is empty", ON | {"dump_stats": []}),
    ("EP0001", "dump_list[0].layer[1] must be", OP | {"dump_list": [{"layer": ["a", 1]}]}),
    ("EP0001", "layer is empty", OP | {"dump_list": [{"layer": []}]}),
    ("EP0001", "watcher_nodes is missing", WATCH | {"dump_list": [{}]}),
    ("EP0001", "model_name is missing", OP | {"dump_list": [{"opname_range": [{}]}]}),
    ("EP0002", "did you mean all?", ON | {"dump_mode": "ALL"}),
    ("EP0002", "did you mean Max?", ON | {"dump_stats": ["max"]}),
    ("EP0003", "no existing folder", ON | {"dump_path": "absent"}),
    ("EP0003", "no existing folder", ON | {"dump_path": "a\0b"}),
    ("EP0003", "no existing folder", ON | {"dump_path": "192.0.2.256:/x"}),
    ("EP0003", "longer than 512", ON | {"dump_path": "./" * 257}),
    ("EP0003", "may not follow", ON | {"dump_path": "192.0.2.1:/a b"}),
    ("EP0003", "'5-3'", ON | {"dump_step": "0|5-3"}),
    ("EP0003", "without spaces", ON | {"dump_step": "0| 3"}),
    ("EP0003", "more than 100", ON | {"dump_step": "|".join(["1"] * 101)}),
    ("EP0003", "more than 100", OP | {"dump_list": [{"optype_blacklist": [{}] * 101}]}),
    ("EP0003", "begin and end", OP | {"dump_list": [{"model_name": "m", "opname_range": [{}]}]}),
    ("EP0004", "not JSON", b""),
    ("EP0004", "not JSON", b'{"dump": NaN}'),
    ("EP0004", "UTF-8", "{}".encode("utf-16")),
    ("EP0004", "surrogate", b'{"dump": {"dump_path": "\\ud800"}}'),
    ("EP0004", "deeper than 64", b"[" * 70 + b"]" * 70),
    ("EP0004", "deeper than 64", b"[" * 1_000_000),
    ("EP0004", "larger than 16 MiB", b" " * (17 << 20)),
    ("EP0005", "exclude each other", ON | {"dump_debug": "on"}),
    ("EP0005", "exclude each other", ON | {"dump_scene": "lite_exception"}),
    ("EP0005", "needs dump_mode", WATCH | {"dump_mode": "all"}),
    ("EP0005", "needs dump_data", ON | {"dump_stats": ["Max"]}),
    ("EP0005", "needs dump_scene", ON | {"dump_list": [{"watcher_nodes": ["a"]}]}),
    ("EP0005", "needs dump_level", ON | {"dump_list": [{"opname_blacklist": [{}]}]}),
]


@pytest.mark.parametrize(("code", "cause", "dump"), REFUSED, ids=[row[1] for row in REFUSED])
def test_a_refusal_has_the_vendors_code_and_names_the_cause(code, cause, dump):
    with pytest.raises(DumpConfigError) as caught:
        read(dump)
    assert caught.value.code == code
    assert str(caught.value).startswith(f"acl.json: {code}: ")
    assert cause in str(caught.value)


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    dump = OP | {"dump_list": [{}], "dump_step": "0|3-5|7-7", "dump_mode": "all"}
    text = "\n" + json.dumps({"dump": dump}, indent=2) + "\n\n"
    config = read(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert config == read(dump) == pickle.loads(pickle.dumps(config))
    assert (config.path, config.launches, config.roles) == (tmp_path, False, ("input", "output"))
    assert [step for step in range(9) if config.covers(step)] == [0, 3, 4, 5, 7]


def test_a_path_alone_switches_nothing_on():
    assert not read({"dump_path": "."}).is_on
    assert not read({}).is_on


def test_what_the_vendor_skips_in_silence_draws_a_warning():
    with pytest.warns(DumpConfigWarning, match="did you mean dump_mode"):
        assert read(ON | {"Dump_Mode": "all"}).mode == "output"
    with pytest.warns(DumpConfigWarning, match='no "dump" section'):
        read(b'{"Dump": {}}')


@pytest.mark.parametrize(
    ("key", "value"),
    [("dump_step", "1"), ("dump_list", [{"layer": ["add"]}]), ("dump_kernel_data", "printf")],
)
def test_what_a_launch_does_not_heed_draws_a_warning(key, value):
    with pytest.warns(DumpConfigWarning, match=key):
        assert read(ON | {key: value}).launches


def test_an_address_is_valid_but_cannot_be_used():
    config = read(ON | {"dump_path": "192.0.2.1:/home/dump"})
    assert (config.host, config.path) == ("192.0.2.1", None)
    with pytest.raises(UsageError, match="sends nothing over a network"):
        Device(dump=config)


@pytest.mark.parametrize(
    ("values", "scene", "folder"),
    [
        (("", "", "", ""), "aic_err_brief_dump", "own"),
        (("", "", "work", ""), "aic_err_brief_dump", "work"),
        (("", "dump", "work", ""), "aic_err_brief_dump", "dump"),
        (("", "dump", "", "collect"), "aic_err_norm_dump", "collect"),
        ((" AIC_ERR_DETAIL_DUMP\r", "dump", "", "collect"), "aic_err_detail_dump", "dump"),
    ],
)
def test_the_environment_comes_first(monkeypatch, tmp_path, values, scene, folder):
    config = read({"dump_scene": "lite_exception", "dump_path": "own"})
    for name, value in zip(VARIABLES, values, strict=True):
        monkeypatch.setenv(name, value)
    chosen = Device(dump=config).options.dump
    assert chosen.scene == scene
    assert chosen.fault_folder(2) == tmp_path / folder / "extra-info" / "data-dump" / "2"


def test_only_a_scene_switches_dumps_on(monkeypatch):
    monkeypatch.setenv("ASCEND_WORK_PATH", "work")
    assert Device().options.dump is None
    monkeypatch.setenv("ASCEND_DUMP_SCENE", "watcher")
    with pytest.raises(UsageError, match="ASCEND_DUMP_SCENE must be one of"):
        Device()


def test_a_device_inherits_the_dumps_of_the_enclosing_one():
    with Device(dump="out"):
        assert Device().options.dump == DumpConfig.everything("out")


@pytest.mark.parametrize("name", ["d", "the", "./c"])
def test_a_short_file_name_does_not_garble_the_message(name):
    with pytest.raises(DumpConfigError, match=f"^{name}: EP0004: .*the dump configuration[: ]"):
        read_acl_config(name)
