"""What `dump show` and `dump compare` print."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from npucore.cli.console import print_table
from npucore.diagnostics.report import printable
from npucore.dump import ComparedRun, Comparison, TensorComparison

_SHORT_DIGEST = 12
_FIGURES = {
    "Cosine": ("cosine_similarity", ".8g"),
    "Max error": ("max_absolute_error", ".3g"),
    "Distance": ("relative_euclidean_distance", ".3g"),
    "Ulps": ("max_ulps", "d"),
}


def print_comparison(result: Comparison) -> None:
    with_steps = len({row.step for row in result.tensors} - {None}) > 1
    rows = []
    for row in result.tensors:
        figures = [
            None if (figure := getattr(row.metrics, name, None)) is None else format(figure, form)
            for name, form in _FIGURES.values()
        ]
        rows.append((row.op_name, _label(row, with_steps), row.verdict, *figures, row.note))
    print_table(("Op", "Tensor", "Verdict", *_FIGURES, "Note"), rows)
    click.echo()
    for line in _summary(result, with_steps):
        click.echo(printable(line))


def _summary(result: Comparison, with_steps: bool) -> Iterator[str]:
    def named(row: TensorComparison) -> str:
        return f"{row.op_name}, in {_label(row, with_steps)}"

    yield f"Run: {_run(result.run)}"
    yield f"Golden: {_run(result.golden_run)}"
    counts = Counter("missing" if row.missing else row.verdict for row in result.tensors)
    yield ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    if absorbed := next((row for row in result.tensors if row.verdict == "absorbed"), None):
        yield f"Later ops absorb some values that are out of range. The first is {named(absorbed)}."
    if result.missing:
        lacking = "This run" if result.missing[0].golden_file else "The golden run"
        yield f"{lacking} lacks {named(result.missing[0])}. To compare only a part, pass --subset."
    if first := result.first_divergence:
        yield f"The first op that diverges is {named(first)}."


def _run(run: ComparedRun) -> str:
    paths = ", ".join(run.paths)
    return f"{paths} (the latest of {run.earlier + 1} runs)" if run.earlier else paths


def _label(row: TensorComparison, with_steps: bool) -> str:
    label = f"{row.role} {row.index}" + f" ({row.name})" * bool(row.name)
    if with_steps and row.step is not None:
        label += f", step {row.step}"
    if row.iteration:
        label += f", iteration {'/'.join(map(str, row.iteration))}"
    return label


def print_description(described: dict[str, Any]) -> None:
    for key, value in described.items():
        if value in ("", [], {}):
            continue
        if key == "overflow":
            for record in value:
                click.echo()
                status, more = hex(record["status"]), list(record["more_status"])
                print_description(record | {"status": status, "more_status": more})
        elif isinstance(value, list) and isinstance(value[0], dict):
            click.echo()
            rows = (
                [cell[:_SHORT_DIGEST] if name == "sha256" else cell for name, cell in row.items()]
                for row in value
            )
            print_table([printable(name) for name in value[0]], rows)
        else:
            _print_field(key, value)


def _print_field(key: str, value: Any) -> None:
    if isinstance(value, dict):
        for name, member in value.items():
            _print_field(f"{key}.{name}", member)
    elif "\n" in (text := str(value).rstrip()):
        click.echo(printable(f"{key}:"))
        for line in text.split("\n"):
            click.echo(printable(f"    {line}".rstrip()))
    else:
        click.echo(printable(f"{key}: {text}"))
