"""An evaluation or a verdict as a table, as JSON and as a contact sheet."""

import json
from collections.abc import Mapping
from pathlib import Path

from morphnode.core.atomic import FileTransaction, report_write_errors
from morphnode.core.sampling import Array
from morphnode.media import contact_sheet
from morphnode.media.write import write_staged_image
from morphnode_engine.evaluation.scores import COLUMNS, FRAME_COUNT, Evaluation
from morphnode_engine.evaluation.verdict import Verdict
from morphnode_engine.networks import inception, vgg

SCORES_FILE = "scores.json"
SHEET_FILE = "sheet.png"


def format_score_table(scores: Mapping[str, Mapping[str, float]]) -> str:
    """Return `scores`, which map method to metric to value, as a Markdown table."""
    return _format_markdown(_format_scores(scores))


def format_verdict_table(verdict: Verdict) -> str:
    change_rows = {
        f"change from {baseline}": {
            metric: f"{COLUMNS[metric].format_value(delta, '+')} +/- {COLUMNS[metric].format_value(error)}"
            for metric, (delta, error) in changes.items()
        }
        for baseline, changes in verdict.changes.items()
    }
    return _format_markdown(_format_scores(verdict.scores) | change_rows)


def write_report(output_directory: Path, evaluation: Evaluation, model_name: str, overwrite: bool) -> None:
    document = {
        "model": model_name,
        "size": evaluation.size,
        "pairs": evaluation.pair_count,
        "frames": FRAME_COUNT,
        "references": evaluation.reference_count,
        "scores": evaluation.scores,
    }
    _write_results(output_directory, document, evaluation.sequences, overwrite)


def write_verdict(output_directory: Path, verdict: Verdict, step: int) -> None:
    document = {
        "step": step,
        "pairs": verdict.pair_count,
        "scores": verdict.scores,
        "changes": {
            baseline: {metric: {"by": delta, "noise": error} for metric, (delta, error) in changes.items()}
            for baseline, changes in verdict.changes.items()
        },
        "verdict": verdict.describe_changes(),
    }
    _write_results(output_directory, document, verdict.sequences, overwrite=True)


def _write_results(
    output_directory: Path,
    document: Mapping[str, object],
    sequences: list[tuple[str, list[Array]]],
    overwrite: bool,
) -> None:
    """Write the sheet and the JSON in one transaction."""
    labels, rows = zip(*sequences, strict=True)
    headings = [f"{index / (len(rows[0]) - 1):.2f}" for index in range(len(rows[0]))]
    text = json.dumps({**document, "inception": inception.WEIGHTS, "vgg": vgg.WEIGHTS}, indent=2)
    with report_write_errors(output_directory), FileTransaction(overwrite) as transaction:
        sheet = contact_sheet(rows, labels, headings)
        write_staged_image(transaction.stage_file(output_directory / SHEET_FILE), sheet)
        transaction.stage_file(output_directory / SCORES_FILE).write_text(text)


def _format_scores(scores: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, str]]:
    return {
        method: {metric: COLUMNS[metric].format_value(value) for metric, value in values.items()}
        for method, values in scores.items()
    }


def _format_markdown(table: Mapping[str, Mapping[str, str]]) -> str:
    """Show the metrics that every row of `table` has, padded so that the columns align in a terminal."""
    metrics = [metric for metric in COLUMNS if all(metric in row for row in table.values())]
    rows = [["Method", *(COLUMNS[metric].heading for metric in metrics)]]
    rows += [[method, *(row[metric] for metric in metrics)] for method, row in table.items()]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * name_width, *("-" * (width - 1) + ":" for width in widths)])
    lines = ([name.ljust(name_width), *map(str.rjust, cells, widths)] for name, *cells in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
