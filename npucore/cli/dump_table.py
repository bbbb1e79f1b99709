"""What `npucore dump compare` prints."""

from collections import Counter
from collections.abc import Iterator

import click

from npucore.cli.tables import print_table
from npucore.diagnostics.report import printable
from npucore.dump import ComparedRun, Comparison, TensorComparison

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
