"""The round trip of a sheet: tasks go out, and answers come back into the store."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kgmill.audit.auditor import auditing
from kgmill.audit.findings import SHEET_SIZE, Work
from kgmill.audit.handout import sheet_rows, write_new_sheet
from kgmill.audit.history.ledger import locked
from kgmill.audit.paths import AuditPaths
from kgmill.audit.settings import AuditSettings
from kgmill.errors import KgmillError, UsageError
from kgmill.io.files import file_hash, replacing, write_text
from kgmill.io.outputs import is_replaceable, user_output
from kgmill.labelling.review_sheets import first_unjudged, review_rows
from kgmill.labels.answers import EDITED_ROW, FilledSheet, meaning_of, read_filled_sheet, refuse_rows
from kgmill.labels.merging import Imported, Preference, merge_sheets
from kgmill.labels.model_verdicts import add_model_verdicts, mark_as_models, model_of_sheet
from kgmill.labels.right_values import NAMES_STAY, RightValues
from kgmill.labels.second_opinions import second_opinions
from kgmill.labels.sheets import LABEL_STUDIO_CONFIG, Row, writer_for
from kgmill.labels.statements import describe
from kgmill.labels.store import NAME, LabelStore, Queue, person_key
from kgmill.labels.task_keys import sentence_checksum
from kgmill.runtime.progress import say

IMPORTED = "imported"
"""The folder under `sheets/` that keeps a filled sheet once an export takes its name."""
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".json", ".xls", ".ods", ".numbers")
"""The last three cannot be read, but answers saved in them must not be passed over in silence."""
_BY_MODEL = "{} was left out, because it was imported as the verdicts of the model {}."
_VALUE_WAITS = "The wrong triple is withheld, and its replacement waits until an entity has that id."


class _Target:
    """Where a sheet is to be written. Making one refuses a file that holds work which is not stored."""

    def __init__(self, paths: AuditPaths, out: Path | None, form: str | None, annotator: str | None) -> None:
        self._paths, self._out, self._annotator = paths, out, annotator
        self._form = (form or (out.suffix.removeprefix(".") if out else "csv")).lower()
        self._writer = writer_for(self._form)
        _check_name(annotator)
        self._filled = out if out and out.is_file() and not is_replaceable(out) else None
        if self._filled:
            _check_all_imported(self._filled, paths)

    def write(self, rows: list[Row], name: str = "sheet") -> tuple[Path, int] | None:
        """Write the rows, and return the file and their number, or None if there are none."""
        if not rows:
            return None
        rows = [{**row, "annotator": self._annotator or ""} for row in rows]
        content = self._writer(rows)
        if self._out:
            with user_output(self._out) as scratch:
                scratch.write_bytes(content)
                if self._filled:
                    _move_aside(self._filled, self._paths.sheets / IMPORTED)
        path = self._out or write_new_sheet(self._paths.sheets, rows, self._form, content, name)
        if self._form == "json" and not (config := path.with_suffix(".xml")).exists():
            write_text(config, LABEL_STUDIO_CONFIG.read_text(encoding="utf-8"))
        return path, len(rows)


def export_sheet(
    paths: AuditPaths,
    settings: AuditSettings,
    out: Path | None = None,
    form: str | None = None,
    size: int = SHEET_SIZE,
    annotator: str | None = None,
) -> tuple[Path, int] | None:
    """Write the tasks that the labels so far leave, and return the file and their number, or None if there are none.

    `form` is csv, xlsx or json, by default as `out` ends. An annotator is asked for second opinions too.
    `out` may name a filled sheet only if all of it has been imported. That sheet is then kept in `sheets/imported/`.
    """
    target = _Target(paths, out, form, annotator)
    with auditing(paths, settings) as auditor:
        auditor.bring_up_to_date()
        work = auditor.samples.work()
        if annotator:
            triples = second_opinions(auditor.oracle.store, annotator, settings.double_label, auditor.master_salt)
            current = [each.triple for each in describe(triples, paths.graph) if each.in_graph]
            work.append(Work("second opinion", current))
        rows = sheet_rows(auditor, work, size)
    return target.write(rows)


def export_review(
    paths: AuditPaths,
    queue: Queue,
    table: Path,
    out: Path | None = None,
    form: str | None = None,
    size: int = SHEET_SIZE,
    annotator: str | None = None,
) -> tuple[Path, int] | None:
    """Write the first unjudged rows of a review queue, whose file is `table`. The rest is as for `export_sheet`."""
    target = _Target(paths, out, form, annotator)
    return target.write(review_rows(first_unjudged(table, LabelStore(paths.labels), size), queue, paths.graph), queue)


def import_model_sheets(files: Sequence[Path], paths: AuditPaths, model: str) -> Imported:
    """Store the sheets' answers as a named model's verdicts, which order and filter the queues and certify nothing."""
    if not person_key(model):
        raise UsageError("The model's name is blank.")
    with locked(paths.audits) as ledger:
        tasks = ledger.handed_out()
    verdicts = [(row.triple, row.answer) for path in files for row in read_filled_sheet(path, tasks).answers]
    new, changed = add_model_verdicts(paths.labels, model.strip(), verdicts)
    for path in files:
        mark_as_models(paths.labels, path, model.strip())
    return Imported(new, changed, len(verdicts) - new - changed)


def import_sheets(
    files: Sequence[Path], paths: AuditPaths, annotator: str | None = None, prefer: Preference | None = None
) -> Imported:
    """Store the sheets' answers: all of them or, if any is unclear or ambiguous, none.

    `annotator` says whose answers they are. `prefer` settles each row that differs from that person's stored answer:
    "sheet" replaces the stored answer, and "stored" keeps it.
    """
    _check_name(annotator)
    if prefer not in (None, "sheet", "stored"):
        raise UsageError(f"prefer must be 'sheet' or 'stored', and not {prefer!r}.")
    with locked(paths.audits) as ledger:
        tasks, store = ledger.handed_out(), LabelStore(paths.labels)
        by_model = {path: model for path in files if (model := model_of_sheet(paths.labels, path))}
        sheets = [read_filled_sheet(path, tasks) for path in dict.fromkeys(files) if path not in by_model]
        remarks = [_BY_MODEL.format(path, model) for path, model in by_model.items()]
        for sheet in sheets:
            remarks += _resolve_right_values(sheet, paths.graph)
            _check_sentences(sheet, store, paths.graph)
            remarks += [*sheet.remarks, *_remarks_on_unread_cells(sheet)]
        imported = merge_sheets(store, sheets, annotator and annotator.strip(), prefer)
    return replace(imported, remarks=(*imported.remarks, *remarks))


def sheets_in(folder: Path) -> list[Path]:
    """Return the sheets in a folder, without the lock files that Excel and LibreOffice leave beside an open one."""
    found = [path for path in sorted(folder.glob("[!~.]*")) if path.suffix.lower() in SHEET_SUFFIXES]
    if not found:
        raise KgmillError(f"There is no sheet in {folder}/. Name the file to import.")
    return found


def _check_name(annotator: str | None) -> None:
    if annotator and not person_key(annotator):
        raise UsageError("The annotator's name is blank.")


def _check_all_imported(path: Path, paths: AuditPaths) -> None:
    """Refuse unless the file is one of kgmill's sheets, and the store holds everything typed in its rows."""

    def refusal(reason: object) -> KgmillError:
        return KgmillError(f"{path} was not replaced, because {reason}. Name another file, or move that one away.")

    with locked(paths.audits) as ledger:
        try:
            sheet = read_filled_sheet(path, ledger.handed_out())
        except KgmillError:
            raise refusal("kgmill did not write it, or it has been edited and cannot be imported as it is") from None
    history = LabelStore(paths.labels).history
    answers = {(label.triple, label.answer) for label in history}
    notes = {(label.triple, label.note) for label in history}
    repaired = {label.triple for label in history if label.right_value}
    pending = [
        row
        for row in sheet.answers
        if (row.triple, row.answer) not in answers
        or (row.note and (row.triple, row.note) not in notes)
        or (row.right_value and row.triple not in repaired)
    ]
    if pending and sheet.has_task_keys:
        raise refusal(f"it has answers or notes that are not imported yet, starting at {pending[0].place}")
    if sheet.unread and sheet.has_task_keys:
        raise refusal(f"{sheet.unread[0]}, which is stored nowhere else")
    if not (sheet.answers and sheet.has_task_keys):
        raise refusal("kgmill did not write it, or it has been edited since")


def _move_aside(path: Path, folder: Path) -> None:
    """Keep an imported sheet whole, because a title, a comment or a colour in it is not in the store."""
    kept = folder / f"{path.stem}-{file_hash(path)[:8]}{path.suffix}"
    with replacing(kept) as scratch:
        scratch.write_bytes(path.read_bytes())
    path.unlink()
    say(f"The filled {path} is kept as {kept}.")


def _resolve_right_values(sheet: FilledSheet, graph: Path) -> list[str]:
    """Turn the names that people typed as right values into ids, and return a remark on each that is of no use."""
    values, problems, remarks = RightValues(graph), [], []
    for position, row in enumerate(sheet.answers):
        if row.right_value and row.triple[1] == NAME:
            remarks.append(f"{sheet.path}, {row.place}: the right value is stored, and not used. {NAMES_STAY}")
        elif row.right_value:
            try:
                sheet.answers[position] = row._replace(right_value=values.resolve(row.triple, row.right_value))
            except KgmillError as error:
                problems.append(f"{sheet.path}, {row.place}: {error}")
            if unknown := values.unknown(row.triple, row.right_value):
                remarks.append(f"{sheet.path}, {row.place}: {unknown} {_VALUE_WAITS}")
    refuse_rows(problems, "Nothing was stored. Mend the column `right_value`, and import the sheet again.")
    return remarks


def _check_sentences(sheet: FilledSheet, store: LabelStore, graph: Path) -> None:
    """Compare the sentences of new answers with the graph's, where a row's key has no checksum to compare with."""
    rows = [row for row in sheet.answers if row.unchecked_sentence and row.triple not in store.by_triple]
    if rows and graph.is_dir():
        problems = [
            f"{sheet.path}, {row.place}: the statement is not the graph's, which is {statement.sentence!r}."
            for row, statement in zip(rows, describe([row.triple for row in rows], graph), strict=True)
            if statement.in_graph
            and sentence_checksum(row.unchecked_sentence) not in map(sentence_checksum, statement.wordings)
        ]
        refuse_rows(problems, f"{EDITED_ROW} If only the graph's names have changed, clear the column `statement`.")


def _remarks_on_unread_cells(sheet: FilledSheet) -> list[str]:
    """Say what was typed and is not stored. Raise an error if a file's only answers are in the wrong column."""
    advice = "Answers are read from the column `correct`."
    misplaced = [cell for cell in sheet.unread if meaning_of(cell.text)]
    if misplaced and not sheet.answers:
        raise KgmillError(f"{sheet.path}, {misplaced[0]}. {advice} Move them there, and import it again.")
    if not sheet.has_task_keys:  # Someone's own table has columns of its own.
        misplaced = [cell for cell in misplaced if not cell.beside_answer]
    if misplaced:
        return [f"{sheet.path}, {misplaced[0]}, which looks like an answer and was not stored. {advice}"]
    if alone := [cell for cell in sheet.unread if not cell.beside_answer and sheet.has_task_keys]:
        return [f"{sheet.path}, {alone[0]}, but no answer. Such text stays in the file, and is not stored."]
    return []
