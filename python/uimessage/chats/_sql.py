"""The expressions that SQLite and PostgreSQL spell differently.

Messages are stored as text, but travel as UTF-8 bytes. A driver would decode them with the GIL held, and one
emoji makes a `str` four times the size of its JSON.
"""

from typing import Any

from sqlalchemy import Double, LargeBinary, Text, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

AS_BYTES: dict[str, Any] = {"uimessage_binary": True}
"""The execution options of a statement that selects `Utf8`. psycopg's default is to be sent bytes in hex."""


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, so that workers' clocks need not agree."""

    type = Double()
    inherit_cache = True


class Utf8(FunctionElement[bytes]):
    """The bytes of a text."""

    type = LargeBinary()
    inherit_cache = True


class _Decoded(FunctionElement[str]):
    type = Text()
    inherit_cache = True


def text_parameter(name: str) -> FunctionElement[str]:
    """A parameter that is given bytes, and stands for their text."""
    return _Decoded(bindparam(name, type_=LargeBinary))


def _spell(element: type[FunctionElement[Any]], **by_dialect: str) -> None:
    for dialect, template in by_dialect.items():

        @compiles(element, dialect)
        def _(call: FunctionElement[Any], compiler: Any, template: str = template, **options: Any) -> str:
            return template.format(compiler.process(call.clauses, **options))


_spell(
    Now,
    sqlite="((julianday('now') - 2440587.5) * 86400.0)",
    postgresql="date_part('epoch', clock_timestamp())",
)
_spell(Utf8, sqlite="CAST({} AS BLOB)", postgresql="convert_to({}, 'UTF8')")
_spell(_Decoded, sqlite="CAST({} AS TEXT)", postgresql="convert_from({}, 'UTF8')")
