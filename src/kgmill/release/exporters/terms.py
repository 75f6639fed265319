"""Giving a release's ids the spelling that a format requires, in SQL. Distinct ids stay distinct."""

from kgmill.errors import KgmillError
from kgmill.io.sql import Connection
from kgmill.io.tables import FORMULA
from kgmill.release import identifiers
from kgmill.release.exporters.base import ExportJob
from kgmill.runtime.progress import warn

BETWEEN_ITEMS = " and ".join(f"regexp_full_match({end}, '{identifiers.WIKIDATA_ITEM}')" for end in ("head", "tail"))

REASON_AS_TEXT = f"if(regexp_matches(reason, '{FORMULA}'), '''' || reason, reason)"
"""A reason may begin with a name. It is only for people to read, so it can take a spreadsheet's mark for text."""

_WIKIDATA_ID = "[QPL][0-9]+(-[FS][0-9]+)?"
_WIKIDATA_SHARE = f"""
    select avg((regexp_full_match(relation, '{identifiers.WIKIDATA_PROPERTY}')
                and regexp_full_match(head, '{_WIKIDATA_ID}'))::int)
    from triples
"""
_SPACE = r"\s\pZ\pC"
_CURIE = rf"""
    create macro curie(id) as case
        when regexp_full_match(id, '[A-Za-z][\pL\pN_.-]*:[^{_SPACE}|"]+') then id
        when is_mostly_wikidata() and regexp_full_match(id, '{_WIKIDATA_ID}') then 'WIKIDATA:' || id
        else 'kgmill:' || url_encode(id)
    end
"""
# KGTK reads `007` as a number, `True` as a truth value and `a|b` as a list.
KGTK_SYMBOL = rf"""
    create macro kgtk_symbol(id) as
    if(regexp_full_match(id, '[\pL_][^{_SPACE}|\\]*') and id not in ('True', 'False'), id, 'kgmill:' || url_encode(id))
"""


def define_curies(connection: Connection) -> None:
    """Make the macro `curie`, which gives an id a prefix unless it has one."""
    connection.execute(f"create macro is_mostly_wikidata() as {_wikidata_share(connection) > 0.5}; {_CURIE}")


def check_distinct(connection: Connection, macro: str) -> None:
    """Refuse a release in which a macro would give two ids one spelling, as it would `a` and `kgmill:a`."""
    for table in ("entities", "relations"):
        clashes = f"""
            with changed as (select id, {macro}(id) as term from {table} where term != id)
            from changed where term in (select id from {table}) limit 1"""
        for identifier, term in connection.sql(clashes).fetchall():
            raise KgmillError(
                f"This format would write both {identifier!r} and {term!r} as {term}. Rename one of them."
            )


def require_wikidata(connection: Connection) -> None:
    """Refuse a release whose ids are not all Wikidata's."""
    if _wikidata_share(connection) < 1:
        raise KgmillError("This format is only for Wikidata, and not all of the release's ids are like Q42 and P31.")


def warn_of_denials(job: ExportJob) -> None:
    """Say how many denied statements an export leaves out, because its format would make facts of them."""
    if not job.additions and (denied := len(job.connection.table("denied"))):
        warn(
            f"The format {job.format} cannot mark a statement as false, so the denied ones are left out "
            f"({denied:,} in all). The source's own format keeps them, and so do kgx and table."
        )


def _wikidata_share(connection: Connection) -> float:
    return float(connection.sql(_WIKIDATA_SHARE).fetchall()[0][0] or 0)


def warn_of_node_repairs(job: ExportJob) -> None:
    """Say that a patch of edges has no place for the release's changes to the values of nodes."""
    if count := len(job.connection.table("value_edits")):
        warn(
            f"A patch of edges cannot hold the values of nodes that were corrected or moved ({count:,} in all). "
            "`kgmill export --changes --format tsv` lists them, and `--format cypher` applies them."
        )
