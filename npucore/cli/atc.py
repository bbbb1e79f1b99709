"""Reads ATC's flags from a `model` command's line, as ATC reads them."""

import re
from collections.abc import Mapping
from itertools import islice
from pathlib import PurePath
from typing import Any

import click

from npucore.cli.atc_flags import FLAGS, HONOURED, REFUSED, SWITCH
from npucore.cli.console import say
from npucore.contract.graph import PrecisionMode
from npucore.support.errors import UsageError, nearest_name

_FLAG = re.compile(r"--?(?P<name>[A-Za-z][\w-]+)(?:=(?P<value>.*))?", re.DOTALL)
# Scripts quote twice, and web pages curl their quotes.
_QUOTES = " \t\r\n\"'\u201c\u201d\u2018\u2019"
# The flags that are another spelling of a parameter of ours, with our name for it.
_OURS = {
    "model": ("model", "MODEL"),
    "soc_version": ("soc", "--soc"),
    "precision_mode": ("precision", "--precision"),
    "precision_mode_v2": ("precision", "--precision"),
    "keep_dtype": ("keep_dtype", "--keep-dtype"),
    "modify_mixlist": ("mix_list", "--mix-list"),
    "allow_hf32": ("hf32", "--hf32 or --no-hf32"),
}
_SWITCH_VALUES = {"true": True, "1": True, "false": False, "0": False}
_VALUES: dict[str, Mapping[str, object]] = {
    "framework": {"3": "tensorflow", "5": "onnx"},
    "allow_hf32": _SWITCH_VALUES,
    "is_weight_clip": _SWITCH_VALUES,
}
_OTHER_FRAMEWORKS = {"0": "Caffe", "1": "MindSpore"}


class AtcCommand(click.Command):
    """Takes ATC's flags too. The parameter `atc` gets those that have no option of ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        flags, others = self._split(ctx, args)
        rest = super().parse_args(ctx, others)
        _refuse(flags)
        honoured = {name: _read(name, flags[name]) for name in HONOURED if name in flags}
        _merge(honoured, ctx.params)
        if ctx.params["model"] is None:
            ctx.fail("give the model, as MODEL or as --model")
        if idle := [f"--{name}" for name in flags if name not in HONOURED]:
            say(f"no effect on the numbers, so not used: {', '.join(idle)}")
        ctx.params["atc"] = honoured
        return rest

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("ATC's flags"):
            formatter.write_dl([(f"--{n}={form}", text) for n, (form, text) in HONOURED.items()])
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(
                "You can paste a whole ATC command line. A flag that cannot change the numbers is "
                "accepted, and any other is refused by name."
            )

    def _split(self, ctx: click.Context, args: list[str]) -> tuple[dict[str, str], list[str]]:
        """ATC's flags with their last values, and the words that are for click."""
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        own = {name: option for option in options for name in option.opts + option.secondary_opts}
        flags: dict[str, str] = {}
        others: list[str] = []
        # A pasted line may have the program's name, and a space after a backslash.
        words = (word for word in args if word.strip() or not word)
        for word in words:
            if word == "--":
                others += [word, *words]
            elif not (match := _FLAG.fullmatch(word.lstrip())):
                if PurePath(word).name != "atc" or not any(map(_is_model_flag, args)):
                    others.append(word)
            elif option := own.get(f"--{match['name']}"):
                others.append(f"--{match[0].lstrip('-')}")
                if match["value"] is None and not option.is_flag:
                    others += islice(words, 1)
            else:
                name, value = _full_name(ctx, match["name"], list(own)), match["value"]
                if value is None:
                    value = "true" if name == SWITCH else next(words, "--")
                    if value.startswith("--"):
                        raise UsageError(f"--{name} needs a value")
                flags[name] = value.strip(_QUOTES)
        # To ATC, an empty value is the default.
        return {name: value for name, value in flags.items() if value}, others


def _is_model_flag(word: str) -> bool:
    return word.partition("=")[0] in ("--model", "-model")


def _full_name(ctx: click.Context, typed: str, own: list[str]) -> str:
    """ATC takes a hyphen for an underscore, and any start of a name that no other has."""
    name = typed.replace("-", "_").lower()
    if name in FLAGS:
        return name
    # A single word, such as --dump, is rather an option of another of our commands.
    if "_" in name and len(longer := [flag for flag in FLAGS if flag.startswith(name)]) == 1:
        return longer[0]
    nearest = nearest_name(typed, [*(option.lstrip("-") for option in own), *HONOURED])
    advice = f"; did you mean --{nearest}?" if nearest else ""
    ctx.fail(f"--{typed[:80]} is neither an option of this command nor a flag of ATC{advice}")


def _refuse(flags: Mapping[str, str]) -> None:
    """Name all such flags at once, so that one edit fixes the line."""
    by_reason: dict[str, list[str]] = {}
    for name, value in flags.items():
        parts = {part.strip() for part in value.lower().split(",")}
        if (refusal := REFUSED.get(name)) and not parts <= set(refusal.unless):
            shown = f"--{name}={value[:80]}" if refusal.unless else f"--{name}"
            by_reason.setdefault(refusal.reason, []).append(shown)
    if by_reason:
        listed = (f"{' and '.join(names)}: {reason}" for reason, names in by_reason.items())
        them = "it" if sum(map(len, by_reason.values())) == 1 else "them"
        raise UsageError(f"cannot honour {'. Nor '.join(listed)}. Remove {them} to go on")


def _read(name: str, value: str) -> Any:
    if name.startswith("precision_mode"):
        try:
            return PrecisionMode.parse(value, version=2 if name.endswith("v2") else 1)
        except UsageError as error:
            raise UsageError(f"--{name}: {error}") from None
    if name == "framework" and value in _OTHER_FRAMEWORKS:
        raise UsageError(
            f"cannot honour --framework={value}: npucore reads no {_OTHER_FRAMEWORKS[value]} "
            "model; export it to ONNX, and give --framework=5"
        )
    if name not in _VALUES:
        return value
    if value.lower() not in _VALUES[name]:
        choices = HONOURED[name][0].replace("|", " or ")
        raise UsageError(f"--{name} takes {choices}, not {value[:80]!r}")
    return _VALUES[name][value.lower()]


def _merge(flags: dict[str, Any], params: dict[str, Any]) -> None:
    """Move the flags that have an option of ours into `params`."""
    if "precision_mode" in flags and "precision_mode_v2" in flags:
        raise UsageError("give either --precision_mode or --precision_mode_v2, not both")
    if "soc_version" in flags and params["backend"] is not None:
        raise UsageError("give either --soc_version or --backend, not both")
    for name, (parameter, spelling) in _OURS.items():
        if name in flags:
            own = params[parameter]
            if parameter == "precision" and own is not None:
                own = PrecisionMode.parse(own)
            if own not in (None, flags[name]):
                raise UsageError(f"give either {spelling} or --{name}, not both")
            params[parameter] = flags.pop(name)
