"""What is known of a value when pyasc compiles a kernel.

Values compare by identity: two names hold the same one only if one was copied from the other.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.contract.findings import Site

BIT, INT32, FLOAT32 = DataType("int1"), DataType("int32"), DataType("float32")
# Python's operators on these run none of the user's code.
SIMPLE = (int, float, str, type(None), Enum, DataType)
# A list or dict with more items than this is not copied or compared.
LONG = 1024
# A result or a loop with more items than this is not worked out.
LONGEST = 1 << 16
LOCAL_TENSORS = ("LocalTensor", "LocalTensorAuto")
TENSORS = (*LOCAL_TENSORS, "GlobalTensor")


class Value:
    """On its own, a value of which nothing is known."""


UNKNOWN = Value()
# Held by a name that may or may not have been bound.
PERHAPS = Value()
Scope = dict[str, Value]


@dataclass(eq=False)
class Block:
    """A function's body, or a run-time block in it."""

    site: Site
    outer: "Block | None" = None
    function: bool = False
    # A helper, a loop of one turn, or an `if` whose condition pyasc's passes can work out.
    inlined: bool = False

    def path(self) -> list["Block"]:
        """This block and those around it, as far as pyasc's passes leave them."""
        return [self] * (not self.inlined) + (self.outer.path() if self.outer else [])

    def lies_in(self, other: "Block") -> bool:
        return other.path()[0] in self.path()

    def excludes(self, other: "Block") -> bool:
        """Whether the two lie in the two arms of one `if`."""
        pairs = ((a, b) for a in self.path() for b in other.path() if a is not b)
        return any(a.outer is b.outer and a.site == b.site for a, b in pairs)


@dataclass(eq=False)
class Constant(Value):
    value: Any
    # pyasc makes a new object for the dtype of most values.
    copied: bool = False


@dataclass(eq=False)
class Built(Value):
    """A variable of the generated C++, which lives as long as its block."""

    block: Block | None
    dtype: DataType | None = None


@dataclass(eq=False)
class RunTime(Built):
    """A run-time scalar."""

    # Its value, if pyasc's passes can work that out.
    known: int | None = None
    # Whether Python would have made this integer a float, since a float went into it.
    floating: bool = False
    # Where `/` made it from two integers.
    divided: Site | None = None
    # Whether it is what LocalTensor.get_phy_addr gave.
    address: bool = False


@dataclass(eq=False)
class Instance(Built):
    """A tensor, address, queue, Struct or other object of asc."""

    kind: str = ""
    # What else its C++ type holds, such as a queue's position and depth.
    traits: tuple[Any, ...] = ()
    # A Struct's class; its fields with defaults that nothing has set; where an inner one was read.
    struct: Any = None
    unset: set[str] = field(default_factory=set)
    copied_at: Site | None = None
    # Whether pyasc has rebuilt it from its C++ type alone, which loses what Python knew of it.
    rebuilt: bool = False
    # The queue that a tensor came from. A slice has none.
    queue: Any = None
    # The arguments that it was made from.
    fields: Scope = field(default_factory=dict)
    # Set by a call after which pyasc cannot use it.
    broken: "Unusable | None" = None


@dataclass(eq=False)
class Group(Value):
    """A tuple, a list, or the three parts of a slice."""

    items: list[Value]
    cls: type = tuple
    # The run-time block that last changed an item.
    changed: dict[object, Block] = field(default_factory=dict)


@dataclass(eq=False)
class Record(Value):
    """A plain Python object that the kernel makes."""

    cls: type
    attributes: Scope = field(default_factory=dict)
    changed: dict[object, Block] = field(default_factory=dict)


@dataclass(eq=False)
class Method(Value):
    """A function of the user's, or the name of one of asc's or Python's, with its object."""

    owner: Value
    function: Any


@dataclass(eq=False)
class Unusable(Value):
    """A result that pyasc makes, but that nothing can take."""

    what: str
    hint: str
    site: Site


@dataclass(eq=False)
class Lost(Value):
    """Held by a name whose binding did not outlive the block at `line`."""

    line: int
    # What the name held before, which pyasc still sees.
    earlier: Value | None = None


def constant(value: Any) -> Value:
    """A Python object as a value. Short lists are copied, since the kernel may change them."""
    if type(value) in (tuple, list) and len(value) <= LONG:
        return Group([constant(item) for item in value], type(value))
    return Constant(value)


def plain(value: Value) -> Any:
    """The Python object that a value is, or `UNKNOWN`."""
    if isinstance(value, Group):
        items = [plain(item) for item in value.items]
        if any(item is UNKNOWN for item in items):
            return UNKNOWN
        return slice(*items) if value.cls is slice else value.cls(items)
    return value.value if isinstance(value, Constant) else UNKNOWN


def items_of(value: Value) -> list[Value] | None:
    """What iterating over a value gives, if that is known."""
    match value:
        case Group(items):
            return items
        case Record(cls, attributes) if issubclass(cls, tuple):
            return list(attributes.values())
        case Constant(tuple() | list() | range() | dict() as held) if len(held) <= LONGEST:
            return [constant(item) for item in held]
    return None


def dtype_in(value: Value | None) -> DataType | None:
    """The type that an argument is, or holds."""
    match value:
        case Constant(DataType() as dtype) | Instance(dtype=dtype):
            return dtype
    return None


def class_of(value: Value) -> str | None:
    """What pyasc tells values apart by when a block rebinds a name, in words."""
    match value:
        case Constant(held):
            return "None" if held is None else f"a Python {type(held).__name__}"
        case RunTime():
            return "a run-time scalar"
        case Instance(kind=kind):
            return f"a {kind}"
        case Group(cls=cls) | Record(cls):
            return f"a Python {cls.__name__}"
        case Method():
            return "a method"
    return None


def type_of(value: Value) -> str | None:
    """The C++ type of a value, in words."""
    match value:
        case RunTime(dtype=DataType() as dtype):
            return str(dtype)
        case Instance(kind=kind, dtype=dtype, traits=traits):
            parts = [getattr(part, "name", part) for part in (dtype, *traits) if part is not None]
            return kind.removesuffix("Auto") + f"({', '.join(map(str, parts))})" * bool(parts)
    return None
