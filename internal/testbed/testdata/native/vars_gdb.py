"""Holds the variables in the file $SONDE_VARS against gdb's own reading of the same core.

Prints a line for each value that differs or that sonde lacks, and then the totals.
"""
import codecs
import json
import os
import re
import struct
from collections.abc import Callable, Iterator

import gdb


class Differs(Exception):
    pass


def fields(value: gdb.Value) -> Iterator[tuple[str, gdb.Value]]:
    for f in value.type.strip_typedefs().fields():
        if f.artificial or not hasattr(f, "bitpos"):
            continue
        if f.is_base_class or not f.name:
            if f.type.strip_typedefs().code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
                yield from fields(value[f])
        else:
            yield f.name, value[f]


def memory(address: gdb.Value | int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(int(address), size)) if size else b""


class Text:
    """A value as sonde words it, which is consumed along the type that gdb finds."""

    def __init__(self, text: str) -> None:
        self.rest = text

    def take(self, pattern: str) -> re.Match | None:
        m = re.match(pattern, self.rest)
        if m:
            self.rest = self.rest[m.end():]
        return m

    def need(self, pattern: str) -> re.Match:
        m = self.take(pattern)
        if not m:
            raise Differs(f"expected {pattern} at {self.rest[:40]!r}")
        return m

    def string(self, read: Callable[[int], bytes], ends: Callable[[int], bool]) -> None:
        """ends says whether a string that is not cut short may have this length."""
        m = self.need(r'"((?:[^"\\]|\\.)*)"(…)?')
        escaped = re.sub(r"\\u(....)|\\U(.{8})", lambda u: chr(int(u[1] or u[2], 16)), m[1])
        shown, masked, _ = codecs.escape_decode(escaped.encode())[0].partition(b"****")
        if read(len(shown)) != shown or not (m[2] or masked or ends(len(shown))):
            raise Differs(f"the string {m[0][:40]}")

    def counted(self, start: gdb.Value, n: int) -> None:
        if start.type.strip_typedefs().target().strip_typedefs().sizeof == 1 and self.rest[0] == '"':
            self.string(lambda k: memory(start, k), lambda k: k == n)
        else:
            self.items(r"\[", r"\]", n, lambda i: self.value(start[i]))

    def items(self, opening: str, closing: str, n: int, item: Callable[[int], object]) -> None:
        self.need(opening)
        for i in range(n):
            if self.take(rf"(, )?…( {n - i} more)?"):
                break
            self.need(", " if i else "")
            item(i)
        self.need("((, )?…)?" + closing)

    def real(self, value: gdb.Value) -> None:
        shown, theirs = float(self.need(r"[-+]?(NaN|Inf|[\d.]+(e[-+]\d+)?)")[0]), float(value)
        if value.type.sizeof == 4:
            shown = struct.unpack("f", struct.pack("f", shown))[0]
        if shown != theirs and (shown == shown or theirs == theirs):
            raise Differs(f"{theirs}")

    def pointer(self, value: gdb.Value) -> None:
        if self.rest[0] == '"':
            return self.string(lambda k: memory(value, k), lambda k: memory(int(value) + k, 1) == b"\0")
        self.need(rf"{int(value):#x}\b( <unreadable>| \([^()]*(\(.*?\))?\))?")
        if self.take(" → "):
            self.value(value.dereference())

    def structure(self, value: gdb.Value, name: str) -> None:
        if name.startswith("std::__cxx11::basic_string<char,"):
            words = struct.unpack("QQ", memory(value.address, 16))  # clang leaves its members out
            self.string(lambda k: memory(words[0], k), lambda k: k == words[1])
        elif name.startswith("std::basic_string_view<char,"):
            self.counted(value["_M_str"], int(value["_M_len"]))
        elif name.startswith("std::vector<") and not name.startswith("std::vector<bool"):
            start, end = value["_M_impl"]["_M_start"], value["_M_impl"]["_M_finish"]
            if start.type.strip_typedefs().target().sizeof == 0:
                self.need(r"\[.*\]")  # of a class that gdb knows nothing of
            else:
                self.counted(start, int(end - start))
        elif name.startswith("std::shared_ptr<"):
            self.pointer(value["_M_ptr"])
        elif name.startswith("std::unique_ptr<"):
            self.pointer(value.address.cast(value.type.strip_typedefs().template_argument(0).pointer().pointer()).dereference())
        else:
            members = list(fields(value))
            self.items(r"\{", r"\}", len(members), lambda i: (self.need(re.escape(members[i][0]) + " = "), self.value(members[i][1])))

    def value(self, value: gdb.Value) -> None:
        if self.take(r"\*\*\*\*|<[^<>]*>"):
            return
        t = value.type.strip_typedefs().unqualified()
        if t.code == gdb.TYPE_CODE_PTR:
            self.pointer(value)
        elif t.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            self.value(value.referenced_value())
        elif t.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            self.structure(value, t.name or "")
        elif t.code == gdb.TYPE_CODE_ARRAY and self.rest[0] == '"':
            data = bytes(int(value[i]) & 0xFF for i in range(min(t.sizeof, 1024)))
            self.string(lambda k: data[:k], lambda k: data[k:k + 1] in (b"", b"\0"))
        elif t.code == gdb.TYPE_CODE_ARRAY:
            self.items(r"\[", r"\]", t.range()[1] + 1, lambda i: self.value(value[i]))
        elif t.code == gdb.TYPE_CODE_FLT:
            self.real(value)
        elif t.code == gdb.TYPE_CODE_COMPLEX:
            for part in value.address.cast(t.target().pointer())[0], value.address.cast(t.target().pointer())[1]:
                self.real(part)
            self.need("i")
        elif t.sizeof == 16:
            self.need(str(int.from_bytes(memory(value.address, 16), "little", signed=t.is_signed)))
        else:
            names = [str(int(value))] + [str(value).split("::")[-1]] * (t.code in (gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_BOOL))
            self.need("(" + "|".join(map(re.escape, names)) + r")\b( '(\\?.)')?")


def variables(frame: gdb.Frame) -> Iterator[gdb.Symbol]:
    """Yields a frame's variables, those of inner blocks first."""
    try:
        block = frame.block()
    except RuntimeError:
        return
    while block:
        yield from (s for s in block if (s.is_argument or s.is_variable or s.is_constant) and s.addr_class != gdb.SYMBOL_LOC_LABEL and s.addr_class != gdb.SYMBOL_LOC_UNRESOLVED)
        block = None if block.function else block.superblock


def shows(symbol: gdb.Symbol, frame: gdb.Frame) -> gdb.Value | None:
    """Returns a variable's value, if gdb has any of it."""
    try:
        value = symbol.value(frame)
        text = value.format_string(raw=True, max_elements=4)
    except gdb.error:
        return None
    rest = re.sub(r"\w+ = |<optimized out>|<synthetic pointer>|<incomplete type>|[{}, ]|\.\.\.", "", text)
    return value if (rest or text == "{}") and not rest.startswith("<error") else None


def difference(shown: str, value: Callable[[], gdb.Value]) -> str | None:
    try:
        text = Text(shown)
        text.value(value())
        text.need("$")
    except (Differs, gdb.error) as e:
        return str(e)
    return None


def in_clobbered_register(symbol: gdb.Symbol, frame: gdb.Frame) -> object:
    """clang says that an argument is in its register until a call has ended, and gdb believes it."""
    frame.select()
    places = gdb.execute("info address " + symbol.name, to_string=True)
    return re.search(rf"-{frame.pc():#x}: a variable in \$r(di|si|dx|cx|8|9)\b", places)


def main() -> None:
    with open(os.environ["SONDE_VARS"]) as f:
        ours = json.load(f)
    theirs = equal = unchecked = clobbered = 0
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        frame = gdb.newest_frame()
        for shown in ours[str(thread.ptid[1])]:
            while frame.type() == gdb.TAILCALL_FRAME:
                frame = frame.older()
            shown = shown or []
            for symbol in variables(frame):
                if symbol.addr_class == gdb.SYMBOL_LOC_CONST and symbol.type.code == gdb.TYPE_CODE_ENUM and any(f.name == symbol.name for f in symbol.type.fields()):
                    continue  # an enumerator
                var = next((v for v in reversed(shown) if v["Name"] == symbol.name), None)
                if var:
                    shown.remove(var)
                value, where = shows(symbol, frame), f"{frame.name()}: {symbol.name}"
                if var and var["Note"] == "its register was not saved":
                    clobbered += value is not None  # gdb shows what the callee has left in it
                    continue
                theirs += value is not None
                if not var or not var["Value"]:
                    if value is not None:
                        print("lacks", where, var and var["Note"])
                elif value is None:
                    unchecked += 1
                    print("adds", where, var["Value"])
                else:
                    problem = difference(var["Value"], lambda: value)
                    if problem and symbol.is_argument and in_clobbered_register(symbol, frame):
                        problem = difference(var["Value"], lambda: gdb.parse_and_eval(symbol.name + "@entry"))
                    equal += not problem
                    if problem:
                        print("differs", where, "=", var["Value"][:200], "|", problem)
            for var in shown:
                if var["Value"]:
                    unchecked += 1
                    print("adds", frame.name(), var["Name"], var["Value"])
            frame = frame.older()
    print("totals", theirs, equal, unchecked, clobbered)


main()
