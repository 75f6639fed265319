"""The built-in members. No other part of the fusion knows any of them."""

from kgmill.fusion.member import Member
from kgmill.fusion.members.embedding import EmbeddingMember
from kgmill.fusion.members.names import NamesMember
from kgmill.fusion.members.numbers import NumbersMember
from kgmill.fusion.members.rerankers import DramMember, PkgcMember
from kgmill.fusion.members.rules import RulesMember
from kgmill.fusion.members.text import TextMember

BUILT_IN: tuple[type[Member], ...] = (
    EmbeddingMember,
    NamesMember,
    NumbersMember,
    RulesMember,
    TextMember,
    PkgcMember,
    DramMember,
)
