"""Plain triples, separated by tabs, for programs."""

from kgmill.errors import KgmillError
from kgmill.release.exporters.base import ExportJob, Lines, OutputFile, text_file
from kgmill.release.exporters.terms import REASON_AS_TEXT, warn_of_denials

CHANGES = """
    select head, relation, tail, 'remove' as change, null as origin, null as score, null as reason from removed
    union all select head, relation, tail, 'add', origin, score, reason from added
    union all select entity, attribute, value, 'remove', null, null, null from value_edits
    union all select new_entity, attribute, new_value, 'add', if(entity = new_entity, 'verified', 'merged'), null, null
    from value_edits where new_value is not null
"""


def whole(job: ExportJob) -> list[OutputFile]:
    """List each triple with its origin."""
    _check_ids(job, "chosen")
    warn_of_denials(job)
    lines = r"select concat_ws(e'\t', head, relation, tail, origin) from chosen order by head, relation, tail"
    return [text_file(job, "head\trelation\ttail\torigin", Lines(lines))]


def changes(job: ExportJob) -> list[OutputFile]:
    """List the triples and values to remove, and then those to add."""
    _check_ids(job, f"({CHANGES})")
    lines = rf"""
        select concat_ws(e'\t', head, relation, tail, change, one_line(origin), one_line(score),
                         one_line({REASON_AS_TEXT}))
        from ({CHANGES}) order by change desc, head, relation, tail"""
    return [text_file(job, "head\trelation\ttail\tchange\torigin\tscore\treason", Lines(lines))]


def _check_ids(job: ExportJob, table: str) -> None:
    broken = job.connection.sql(rf"from {table} where regexp_matches(head || relation || tail, '[\t\r\n]') limit 1")
    if rows := broken.fetchall():
        raise KgmillError(f"TSV cannot hold {rows[0][:3]}: an id has a tab or a line break. Use --format ntriples.")
