"""KGTK: one file of edges, in which labels are edges too."""

from kgmill.release.exporters import tables
from kgmill.release.exporters.base import ExportJob, Lines, OutputFile, text_file
from kgmill.release.exporters.layouts import own_layouts
from kgmill.release.exporters.terms import KGTK_SYMBOL, check_distinct, warn_of_denials, warn_of_node_repairs

_EDGES = r"""
    select concat_ws(e'\t', kgtk_symbol(head), kgtk_symbol(relation), kgtk_symbol(tail), origin)
    from chosen order by head, relation, tail
"""
_LABELS = r"""
    select concat_ws(e'\t', kgtk_symbol(id), 'label', replace(to_json(label)::varchar, '|', '\|'), 'source')
    from entities where label not null and id in (select head from chosen union all select tail from chosen)
    order by id
"""
_CHANGES = r"""
    select concat_ws(e'\t', kgtk_symbol(head), kgtk_symbol(relation), kgtk_symbol(tail), origin, change)
    from (
        select *, 'add' as change from added
        union all by name select *, 'source' as origin, 'remove' as change from removed
    )
    order by change desc, head, relation, tail
"""


def whole(job: ExportJob) -> list[OutputFile]:
    """Give a KGTK source back in its own columns. For any other, list the triples and then the labels."""
    if own_layouts(job.manifest, ["kgtk"]):
        return tables.whole(job)
    _define_symbols(job)
    warn_of_denials(job)
    return [text_file(job, "node1\tlabel\tnode2\torigin", Lines(_EDGES), Lines(_LABELS, are_triples=False))]


def changes(job: ExportJob) -> list[OutputFile]:
    """List the edges to remove, and then those to add."""
    if own_layouts(job.manifest, ["kgtk"]):
        return tables.changes(job)
    warn_of_node_repairs(job)
    _define_symbols(job)
    return [text_file(job, "node1\tlabel\tnode2\torigin\tkgmill_change", Lines(_CHANGES))]


def _define_symbols(job: ExportJob) -> None:
    job.connection.execute(KGTK_SYMBOL)
    check_distinct(job.connection, "kgtk_symbol")
