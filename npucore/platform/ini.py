"""Reads a vendor platform file, such as Ascend910B1.ini."""

import configparser
import re
from collections.abc import Mapping
from pathlib import Path

from npucore.support.errors import UsageError

MAX_FILE_BYTES = 1 << 20
# Each core's memories are allocated whole on the host.
MAX_CORE_MEMORY_BYTES = 1 << 26

_DEVICE_KEYS = {
    "AICORE_CNT": ("SoCInfo", "ai_core_cnt"),
    "AICORE_UB_SIZE": ("AICoreSpec", "ub_size"),
    "CUBE_CORE_CNT": ("SoCInfo", "cube_core_cnt"),
    "VECTOR_CORE_CNT": ("SoCInfo", "vector_core_cnt"),
    "L2_SIZE": ("SoCInfo", "l2_size"),
    "MEMORY_SIZE": ("SoCInfo", "memory_size"),
    "CUBE_FREQ": ("AICoreSpec", "cube_freq"),
    "VEC_FREQ": ("VectorCoreSpec", "vec_freq"),
    "BT_SIZE": ("AICoreSpec", "bt_size"),
    "L0_A_SIZE": ("AICoreSpec", "l0_a_size"),
    "L0_B_SIZE": ("AICoreSpec", "l0_b_size"),
    "L0_C_SIZE": ("AICoreSpec", "l0_c_size"),
    "L1_SIZE": ("AICoreSpec", "l1_size"),
    "SOC_VERSION": ("version", "SoC_version"),
    "AIC_VERSION": ("version", "AIC_version"),
    "NPU_ARCH": ("version", "NpuArch"),
    "MEMORY_TYPE": ("SoCInfo", "memory_type"),
}
_REQUIRED = ("SOC_VERSION", "AIC_VERSION")
TEXT_VALUED = (*_REQUIRED, "MEMORY_TYPE")
_INTRINSIC_SECTIONS = {
    "AI_CORE": "AICoreintrinsicDtypeMap",
    "VECTOR_CORE": "VectorCoreintrinsicDtypeMap",
}

_LINE = re.compile(r"(?:\[[^][]+\]\s*)?(?:[#;].*)?|[^[=][^=]*=.*")

_Sections = Mapping[str, Mapping[str, str]]


def read_ini(path: Path) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """The file's answers to the device queries, and its intrinsics by core type."""
    sections = _parse(path, _read(path))
    instructions = {
        core_type: _intrinsics(path, section, sections.get(section.casefold(), {}))
        for core_type, section in _INTRINSIC_SECTIONS.items()
    }
    return _device(path, sections), instructions


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise UsageError(f"there is no platform file {str(path)!r}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path}: a platform file may hold {MAX_FILE_BYTES} bytes at most")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _parse(path: Path, text: str) -> _Sections:
    parser = configparser.ConfigParser(
        delimiters=("=",),
        inline_comment_prefixes=("#", ";"),
        interpolation=None,
        # No section has this name, so [DEFAULT] lends its keys to no other.
        default_section="",
    )
    # Without its indent, no line is taken to continue the one before.
    lines = [line.strip() for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        # configparser would drop what follows a heading, and take a broken one for a key.
        if not _LINE.fullmatch(line):
            raise UsageError(f"{path}, line {number}: expected [section] or key=value")
    try:
        parser.read_file(lines)
    except (configparser.DuplicateOptionError, configparser.DuplicateSectionError) as error:
        name = getattr(error, "option", error.section)
        raise UsageError(f"{path}, line {error.lineno}: {name!r} is given twice") from None
    except configparser.MissingSectionHeaderError as error:
        raise UsageError(f"{path}, line {error.lineno}: expected a [section] first") from None
    except configparser.ParsingError as error:
        number = error.errors[0][0]
        raise UsageError(f"{path}, line {number}: expected [section] or key=value") from None
    sections: dict[str, dict[str, str]] = {}
    for name in parser.sections():
        if (folded := name.strip().casefold()) in sections:
            raise UsageError(f"{path}: the section {name.strip()!r} is given twice")
        sections[folded] = dict(parser[name])
    return sections


def _device(path: Path, sections: _Sections) -> dict[str, str]:
    device = {}
    for query, (section, key) in _DEVICE_KEYS.items():
        value = sections.get(section.casefold(), {}).get(key.lower())
        where = f"{path}: {key} in [{section}]"
        if not value:
            if query in _REQUIRED:
                raise UsageError(f"{where} is missing, and a platform file needs it")
            continue
        if not value.isprintable():
            raise UsageError(f"{where} holds a control character: {value[:40]!r}")
        if value[0] in "\"'":
            raise UsageError(f"{where} is in quotes, which a platform file does not take")
        if query not in TEXT_VALUED and not re.fullmatch("[0-9]{1,19}", value):
            raise UsageError(f"{where} must be a whole number, not {value[:40]!r}")
        if section == "AICoreSpec" and key.endswith("_size") and int(value) > MAX_CORE_MEMORY_BYTES:
            raise UsageError(f"{where} is {value}, above the limit of {MAX_CORE_MEMORY_BYTES}")
        device[query] = value
    return device


def _intrinsics(path: Path, section: str, rows: Mapping[str, str]) -> dict[str, str]:
    table: dict[str, str] = {}
    # Of two rows for one intrinsic, the vendor keeps the first in the text order of their keys.
    for key, row in sorted(rows.items()):
        name, bar, dtypes = row.partition("|")
        if not bar or not row.isprintable() or row[0] in "\"'":
            raise UsageError(f"{path}: row {key!r} of [{section}] must read name|dtype,dtype...")
        table.setdefault(name.strip(), ",".join(dtype.strip() for dtype in dtypes.split(",")))
    return dict(sorted(table.items()))
