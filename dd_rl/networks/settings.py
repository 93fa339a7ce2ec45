"""The `[network]` table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Annotated, Any

from pydantic import Field, PlainValidator, TypeAdapter, ValidationInfo, field_validator, model_validator

from dd_rl.errors import InputError, suggestion
from dd_rl.networks.shapes import architecture_label
from dd_rl.networks.users_module import UsersModule, field_values, is_module, module_class, settable_fields
from dd_rl.settings import Flag, Settings, Whole, mistake, one_of, respell_keys, spelled, whole_number
from dd_rl.spaces import Box, Discrete

MAX_WIDTH, MAX_DEPTH = 16_384, 64
BUILT_IN = ("mlp", "residual")
ACTIVATIONS = ("relu", "tanh", "gelu", "elu", "silu", "leaky_relu", "sigmoid")
SIDES = ("actor", "critic")
_FOR_ANY_NETWORK = ("name", "init", *SIDES)  # beside a user's module, the other keys are its fields

Width = Annotated[int, whole_number(1, MAX_WIDTH), Whole]
Widths = Annotated[tuple[Width, ...], Field(max_length=MAX_DEPTH)]
_WIDTH: TypeAdapter[int] = TypeAdapter(Width)
_WIDTHS: TypeAdapter[tuple[int, ...]] = TypeAdapter(Widths)


def _one_or_each(value: Any) -> int | tuple[int, ...]:
    return (_WIDTHS if isinstance(value, list | tuple) else _WIDTH).validate_python(value)


ForEachConvolution = Annotated[Any, PlainValidator(_one_or_each)]


class Network(Settings):
    """Convolutions and then an "mlp" or "residual" blocks; or your own flax module, as "module:Class".

    Args:
        name: "mlp", "residual", or a flax linen module: "module:Class", the class, or an instance. A module's
            fields then take the place of the settings from `hidden` to `layer_norm`.
        hidden: The widths of the dense layers, or of the residual blocks.
        channels: Those of the convolutions before them. By default one of 16 for images, and otherwise none.
        kernel_size: The side of the convolutions' windows: a number, or one for each.
        stride: How far the windows move: a number, or one for each.
        activation: The function after each hidden layer.
        layer_norm: Whether to normalise each convolution, and each dense layer of an MLP.
        init: How the layers' first values are drawn. A user's module draws its own.
        actor: Settings that override the others for the agent's actor.
        critic: The same for its critics.
    """

    name: Any = "mlp"
    hidden: Widths = (64, 64)
    channels: Widths | None = None
    kernel_size: ForEachConvolution = 3
    stride: ForEachConvolution = 1
    activation: Annotated[str, one_of(*ACTIVATIONS)] = "relu"
    layer_norm: Flag = False
    init: Annotated[str, one_of("uniform", "orthogonal", "lecun")] = "uniform"
    actor: Network | None = None
    critic: Network | None = None

    @model_validator(mode="before")
    @classmethod
    def _look_up_name(cls, table: Any) -> Any:
        """A module's fields move into its `name`, so that they cannot be taken for ours."""
        table = as_table(table)
        if not isinstance(table, Mapping) or "name" not in table or isinstance(table["name"], UsersModule):
            return table
        name = _picked(table["name"])
        if isinstance(name, str):
            return {**table, "name": name}
        table = respell_keys(table, keys_of(name), name.__name__)
        ours = {key: table.pop(key) for key in _FOR_ANY_NETWORK if key in table}
        return {**ours, "name": UsersModule.of(name, table)}

    @field_validator(*SIDES, mode="before")
    @classmethod
    def _check_side(cls, table: Any, checked: ValidationInfo) -> Any:
        table, name = as_table(table), checked.data.get("name")
        if not isinstance(table, Mapping):
            return table
        for key in table:
            if spelled(key, SIDES) and table[key] is not None:
                raise mistake(key, "a side has no sides of its own; remove it")
        if "name" in table or not isinstance(name, UsersModule):
            return table
        side = cls.model_validate({**table, "name": name.cls})  # its keys are that module's fields
        side.model_fields_set.remove("name")
        return side

    @property
    def module(self) -> UsersModule | None:
        """The user's module, if this is not a built-in network."""
        return None if isinstance(self.name, str) else self.name

    def sides(self) -> dict[str, Network]:
        """The actor's and the critic's settings, for those that have their own."""
        return {side: own for side in SIDES if (own := getattr(self, side)) is not None}

    def modules(self) -> dict[str, UsersModule]:
        """The user's modules here and in the sides, by their table's dotted key."""
        tables = {"network": self, **{f"network.{side}": own for side, own in self.sides().items()}}
        return {key: table.module for key, table in tables.items() if table.module is not None}

    def knows_its_units(self) -> bool:
        """Whether it can say which weights lead into and out of each hidden unit. A user's module cannot."""
        return not self.modules()

    def given(self) -> dict[str, Any]:
        table = super().given()
        if self.module is None:
            return table
        name = {"name": self.module.cls} if "name" in table else {}
        return {key: table[key] for key in _FOR_ANY_NETWORK if key in table} | name | self.module.given

    def resolved(self) -> dict[str, Any]:
        """Every setting, as JSON data. A side has only what it overrides, and so still follows the rest."""
        table = self._own_resolved()
        for side, own in self.sides().items():
            whole = own._own_resolved()
            table[side] = {key: whole[key] for key in own.given() if key in whole}
        return table

    def _own_resolved(self) -> dict[str, Any]:
        if self.module is not None:
            return {"name": self.module.reference, **self.module.resolved_fields(), "init": self.init}
        settings = ((key, value) for key, value in self if key not in SIDES)
        return {key: list(value) if isinstance(value, tuple) else value for key, value in settings}

    @staticmethod
    def stored(table: Mapping[str, Any]) -> Network:
        """A network from `resolved`, without importing any module that it names."""

        def without_code(table: Mapping[str, Any], name: str) -> dict[str, Any]:
            if name in BUILT_IN:
                return dict(table)
            return {"name": UsersModule(reference=name, cls=None, given={})}

        name = table.get("name", "mlp")
        sides = {
            side: Network(**without_code(own, own.get("name", name)))
            for side in SIDES
            if (own := table.get(side)) is not None
        }
        own = {key: value for key, value in table.items() if key not in SIDES}
        return Network(**without_code(own, name)).model_copy(update=sides)

    def family(self) -> tuple[Hashable, ...]:
        """Equal for networks that can be padded to one shape."""
        sides = tuple((side, own.family()) for side, own in self.sides().items())
        layers = bool(self.hidden), self.windows(), self.activation, self.layer_norm
        return self.name, *layers, self.init, sides

    def windows(self) -> tuple[tuple[int, int], ...]:
        """Each convolution's kernel size and stride."""
        count = len(self.channels or ())
        each = (own if isinstance(own, tuple) else (own,) * count for own in (self.kernel_size, self.stride))
        return tuple(zip(*each, strict=True)) if count else ()

    def sizes(self) -> dict[str, tuple[int, ...]]:
        """The settings that padding changes, by their dotted keys."""
        sizes = {"hidden": self.hidden, "channels": self.channels or ()}
        for side, own in self.sides().items():
            sizes |= {f"{side}.{key}": value for key, value in own.sizes().items()}
        return sizes

    def with_sizes(self, sizes: Mapping[str, tuple[int, ...]], prefix: str = "") -> Network:
        """This network, padded to another's `sizes()`."""
        own = {key: sizes[prefix + key] for key in ("hidden", "channels")}
        sides = {side: each.with_sizes(sizes, f"{side}.") for side, each in self.sides().items()}
        return self.model_copy(update=own | sides)

    def title(self) -> str:
        """A few words on its shape, such as `conv 16 + 64x64, critic 256`."""
        if self.module is not None:
            own = self.module.title()
        else:
            convolutions = f"conv {architecture_label(self.channels)} + " if self.channels else ""
            own = convolutions + "residual " * (self.name == "residual") + architecture_label(self.hidden)
        return ", ".join([own, *(f"{side} {each.title()}" for side, each in self.sides().items())])

    def fitted(self, observation: Discrete | Box) -> Network:
        """This network with its `channels` decided and its sides complete, if it suits the observations."""
        sides = {
            side: self._completed(own)._fitted(observation, f"network.{side}")
            for side, own in self.sides().items()
        }
        return self._fitted(observation, "network").model_copy(update=sides)

    def _completed(self, side: Network) -> Network:
        """The side, with our settings wherever it has none. They do not count as given."""
        inherited = {"init": self.init}
        if self.module is None and side.module is None:
            inherited = {key: value for key, value in self if key not in SIDES}
        values = dict(side) | {key: inherited[key] for key in inherited.keys() - side.model_fields_set}
        if self.module is not None and side.module is not None:
            values["name"] = side.module.inheriting(self.module)
        return Network.model_construct(set(side.model_fields_set), **values)

    def _fitted(self, observation: Discrete | Box, key: str) -> Network:
        """With the same settings counted as given. `key` is the table's, for messages."""
        shape = observation.shape if isinstance(observation, Box) else ()
        decided: dict[str, Any] = {"hidden": (), "channels": ()}
        if self.module is None:
            by_default = (16,) if len(shape) == 3 else ()
            decided = {"channels": by_default if self.channels is None else self.channels}
        fitted = Network.model_construct(set(self.model_fields_set), **(dict(self) | decided))
        if fitted.channels:
            fitted._check_convolutions(shape, key)
        if self.name == "residual" and len(set(self.hidden)) != 1:
            raise InputError(
                f"{key}.hidden: residual blocks have one width, and there is at least one; "
                f"give a list such as [64, 64], not {list(self.hidden)!r:.60}"
            )
        return fitted

    def _check_convolutions(self, shape: tuple[int, ...], key: str) -> None:
        if len(shape) not in (2, 3):
            raise InputError(
                f"{key}.channels: convolutions need images, which this environment lacks; remove it"
            )
        count, side = len(self.channels or ()), min(shape[:2])
        for name, value in (("kernel_size", self.kernel_size), ("stride", self.stride)):
            if isinstance(value, tuple) and len(value) != count:
                raise InputError(
                    f"{key}.{name}: has {len(value)} entries, and {key}.channels has {count}; "
                    "give one for each convolution, or a single number"
                )
        for kernel_size, stride in self.windows():
            side = (side - kernel_size) // stride + 1
            if side < 1:
                raise InputError(
                    f"{key}.channels: these convolutions leave nothing of a {shape[0]}×{shape[1]} image; "
                    f"use fewer, or a smaller {key}.kernel_size or {key}.stride"
                )


def as_table(value: Any) -> Any:
    """A `Network`, a flax module or its class as the table that it stands for. Anything else is returned."""
    if isinstance(value, Network):
        return value.given()
    if is_module(value):
        value = {"name": value}
    if not isinstance(value, Mapping) or (typed := spelled("name", value)) is None:
        return value
    table = {"name" if key == typed else key: each for key, each in value.items()}
    name = table["name"]
    if is_module(name) and not isinstance(name, type):
        name = {**field_values(name), "name": type(name)}
    if isinstance(name, Mapping) and "name" in name:  # a module with its fields, under the table's own keys
        return (
            {key: each for key, each in name.items() if not spelled(key, table)}
            | table
            | {"name": name["name"]}
        )
    return table


def with_modules_written(value: Any) -> Any:
    """A grid's values, with a table in place of each flax module, so that they can be read again."""
    if isinstance(value, list):
        return list(map(with_modules_written, value))
    if not is_module(value) or isinstance(value, type):
        return value
    module = UsersModule.of(type(value), field_values(value))
    return {"name": module.reference, **module.resolved_fields()}


def _picked(name: Any) -> str | type:
    """The built-in network's usual name, or the module's class."""
    if isinstance(name, type) or (isinstance(name, str) and ":" in name):
        return module_class(name, reserved=SIDES)
    if isinstance(name, str) and (known := spelled(name, BUILT_IN)):
        return known
    raise mistake("name", f"{name!r:.60} is unknown; {suggestion(str(name), [*BUILT_IN, 'module:Class'])}")


def keys_of(name: Any) -> list[str]:
    """The keys that a table with this `name` may have."""
    picked = _picked(name)
    if isinstance(picked, str):
        return list(Network.model_fields)
    return [*settable_fields(picked), *_FOR_ANY_NETWORK]
