"""What the `model` commands say of their results."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from npucore.cli.console import print_table
from npucore.contract.findings import Finding, ModelKind, Severity
from npucore.diagnostics.report import printable

if TYPE_CHECKING:
    from npucore.graph import CheckResult, TuneResult
    from npucore.numerics.metrics import Difference


@contextmanager
def listing() -> Iterator[Callable[[str, Mapping[str, Any]], None]]:
    """Print the outputs' types and shapes at the end, in place of saving them."""
    rows: list[tuple[object, ...]] = []

    def add(sample: str, outputs: Mapping[str, Any]) -> None:
        for name, value in outputs.items():
            if hasattr(value, "shape"):
                rows.append((sample, name, value.dtype, list(value.shape)))
            else:
                rows.append((sample, name, None if value is None else "sequence", None))

    yield add
    first = 0 if any(row[0] for row in rows) else 1
    print_table(("Sample", "Output", "Type", "Shape")[first:], (row[first:] for row in rows))


def print_errors(result: "CheckResult", top: int) -> None:
    click.echo(printable(f"{result.graph}: {result.mode} on {result.soc}, against float32"))
    click.echo()
    measures = ("Error", "Largest", "Cosine")
    print_table(
        ("Output", *measures), ((name, *_cells(error)) for name, error in result.outputs.items())
    )
    if result.samples:
        worst = sorted(result.samples.items(), key=lambda sample: -sample[1])[: top or None]
        click.echo()
        print_table(("Sample", "Error"), ((name, f"{error:.3g}") for name, error in worst))
        _say_if_cut(len(worst), len(result.samples), "samples")
    rows = result.worst_first()[: top or None]
    click.echo()
    print_table(
        ("Node", "Op", "Type", "Input error", *measures),
        ((r.node, r.op_type, r.dtype, f"{r.input_error:.3g}", *_cells(r.error)) for r in rows),
    )
    _say_if_cut(len(rows), len(result.nodes), "nodes")
    click.echo()
    click.echo(_verdict(result))


def _say_if_cut(shown: int, total: int, what: str) -> None:
    if shown < total:
        click.echo(f"The worst {shown} of {total} {what}; --top 0 shows all.")


def _verdict(result: "CheckResult") -> str:
    limit = f"the tolerance {result.tolerance:g}"
    errors = list((result.samples or {}).values())
    if result.passed:
        scope = f", in all {len(errors)} samples" if errors else ""
        return f"Every output is within {limit}{scope}."
    what = "samples" if errors else "outputs"
    errors = errors or [error.relative for error in result.outputs.values()]
    return f"Beyond {limit}: {sum(e > result.tolerance for e in errors)} of {len(errors)} {what}."


def _cells(error: "Difference") -> tuple[str | None, ...]:
    cosine = None if error.cosine is None else f"{error.cosine:.6f}"
    return f"{error.relative:.3g}", f"{error.largest:.3g}", cosine


def achieved(result: "TuneResult") -> str:
    if not result.nodes:
        return f"no node needs adding; the error is {result.error:.3g}"
    return (
        f"{len(result.nodes)} of {result.candidates} lowered nodes kept; the error goes from "
        f"{result.error_before:.3g} to {result.error:.3g}, in {result.trials} runs"
    )


def missed(result: "TuneResult", soc: str) -> Finding:
    reach = f"not even all {result.candidates} that can be kept"
    if not result.candidates:
        reach = "since keeping a node would change the type of none"
    return Finding(
        kind=ModelKind.TOLERANCE,
        severity=Severity.ERROR,
        message=(
            f"no set of nodes was found that meets the tolerance {result.tolerance:g}, {reach}; "
            f"the least error was {result.error:.3g}, and no list was written"
        ),
        hint="`npucore model check --precision origin` shows the error that HF32 and the model's "
        "own types leave; or raise --tolerance",
        soc=soc,
    )
