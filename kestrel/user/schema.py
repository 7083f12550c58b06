"""Read a TOML table into the attrs class that is its schema.

cattrs is handed each value as a `Setting`, which knows its file, line and key, so every hook's error names them.
"""

from collections.abc import Callable, Collection
from datetime import date
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from attrs import NOTHING, field, fields, frozen
from cattrs import BaseConverter

from kestrel.user import forms
from kestrel.user.toml_table import Setting, TomlTable

converter = BaseConverter(detailed_validation=False)


@frozen(kw_only=True)
class Schema:
    """Each field of a subclass is a key of its table. One with no default must be given."""

    source: TomlTable = field(factory=lambda: TomlTable({}), repr=False, eq=False)
    """Where it was written, for the faults that lie between its settings."""

    @classmethod
    def read(cls, table: TomlTable, without: Collection[str] = ()) -> Self:
        table.only(*(key for key in cls.setting_names() if key not in without))
        for each in fields(cls):
            if each.default is NOTHING and each.name not in table.values:
                raise table.missing(each.name, each.type.__metadata__[0].example)
        settings = {key: table.setting(key) for key in table.values}
        return converter.structure_attrs_fromdict({**settings, "source": table}, cls)

    @classmethod
    def setting_names(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.name != "source"]

    def given(self) -> dict[str, Any]:
        """The settings that were written."""
        return {key: getattr(self, key) for key in self.source.values}


def tables(read: Callable[[TomlTable], Schema], most: int | None = None, too_many: str = "") -> forms.Form:
    """As `[[book]]` is written."""

    def parse(setting: Setting) -> tuple[Schema, ...]:
        found = setting.tables()
        if most and len(found) > most:
            raise setting.error(too_many, "Split it.", "too_large")
        return tuple(map(read, found))

    return forms.Form("[[...]]", parse)


def _items(setting: Setting, kind: Any) -> tuple[Any, ...]:
    return tuple(converter.structure(setting._replace(value=each), get_args(kind)[0]) for each in setting.items())


def _mapping(setting: Setting, kind: Any) -> dict[Any, Any]:
    """A table whose keys are the user's own, such as dates or symbols."""
    table, (keys, values) = setting.table(), get_args(kind)
    names = {key: forms.DATE.read(Setting(table, key, key)) if keys is date else key for key in table.values}
    return {name: converter.structure(table.setting(key), values) for key, name in names.items()}


def _for_generic(origin: object, hook: Callable[[Setting, Any], Any]) -> None:
    converter.register_structure_hook_func(lambda kind: get_origin(kind) is origin, hook)


converter.register_structure_hook(Schema, lambda setting, schema: schema.read(setting.table()))
converter.register_structure_hook(TomlTable, lambda table, _: table)
converter.register_structure_hook(Setting, lambda setting, _: setting)  # left for code that knows more
converter.register_structure_hook(bool, lambda setting, _: forms.FLAG.read(setting))
converter.register_structure_hook(date, lambda setting, _: forms.DATE.read(setting))
_for_generic(Annotated, lambda setting, kind: kind.__metadata__[0].read(setting))
_for_generic(Literal, lambda setting, kind: forms.choice(get_args(kind)).read(setting))
_for_generic(tuple, _items)
_for_generic(dict, _mapping)
