"""The text of a snippet. A trial executes the same lines as repro.py does."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from gfxgate_repro.comparisons import Comparison
from gfxgate_repro.snippets import LONGEST_LIST, Code, Operand, Snippet, has_operand, label
from gfxgate_repro.work import RAISES, WRONG

MOST_LINES = 60
_WIDTH = 100
_LOAD = 'saved = torch.load(__file__.removesuffix(".py") + ".pt", weights_only=True)'
_STRIDED = """\
def strided(values, strides, offset=0):
    last = offset + sum((size - 1) * stride for size, stride in zip(values.shape, strides))
    return values.new_zeros(last + 1).as_strided(values.shape, strides, offset).copy_(values)"""
_WIDE = """\
def wide(tensor):  # The expected result is computed on the CPU, in 64 bits.
    return tensor.to("cpu", {dtype}, copy=True).contiguous()"""
_IN_A_CHILD = """\
if __name__ == "__main__":  # The call may crash or hang, so it gets a process of its own.
    spawn = torch.multiprocessing.get_context("spawn")
    child = spawn.Process(target=main, args=[ready := spawn.Event()], daemon=True)
    child.start()
    while child.is_alive() and not ready.wait(1):
        pass
    child.join({timeout:g})
    if (status := child.exitcode) != 0:
        child.kill()
        raise SystemExit(f"FAILED: exit status {{status}}" if status else "FAILED: it hangs")
    print("ok")"""


def script(
    snippet: Snippet,
    kind: str,
    comparison: Comparison | None,
    header: Sequence[str],
    timeout: float,
) -> str:
    """The whole of repro.py. `timeout` is the time after which a call counts as hanging."""
    body = [*inputs(snippet), *_test(snippet, kind, comparison)]
    in_child = kind not in (WRONG, RAISES)
    if in_child:
        ending = _IN_A_CHILD.format(timeout=timeout)
    elif snippet.repeats > 1:
        ending = f"for _ in range({snippet.repeats}):  # It does not fail every time.\n    main()\n"
        ending += 'print("ok")'
    else:
        ending = 'main()\nprint("ok")'
    loads = any(not one.generator for one in snippet.operands().values())
    loads |= kind == WRONG and snippet.saves_expected
    top = [*(f"# {line}" for line in header), "import torch", "", f'DEVICE = "{snippet.device}"']
    parts = [
        "\n".join([*top, *snippet.settings, *[_LOAD] * loads]),
        *functions(snippet, comparison.output if comparison else "result", wide=kind == WRONG),
        _function("main", ["ready"] * in_child, body),
        ending,
    ]
    texts = (separator.join(parts) + "\n" for separator in ("\n\n\n", "\n\n", "\n"))
    return min(texts, key=lambda text: max(text.count("\n"), MOST_LINES))


def _test(snippet: Snippet, kind: str, comparison: Comparison | None) -> Iterator[str]:
    call = device_call(snippet)
    wait = ["torch.cuda.synchronize()"] * (snippet.device != "cpu")
    if comparison:
        if snippet.saves_expected:
            yield 'expected = saved["expected"]  # Computed in float64 on the CPU.'
        else:
            yield from _wrapped(f"expected = {reference_call(snippet)}")
        yield from _wrapped(f"got = wide({call})")
        yield from comparison.lines
    elif kind == RAISES:
        yield from ("try:", *(f"    {line}" for line in [call, *wait]))
        yield "except RuntimeError as error:"
        yield '    raise SystemExit(f"FAILED: {error}")'
    else:
        yield from ("ready.set()", call, *wait)


def functions(snippet: Snippet, output: str, *, wide: bool) -> Iterator[str]:
    """The definitions that `inputs` and the calls need. `call` returns `output`."""
    operands, parameters = snippet.operands().values(), _parameters(snippet)
    if any("strided(" in line for line in inputs(snippet)):
        yield _STRIDED
    if wide:
        is_complex = any("complex" in one.dtype for one in operands) or "real(" in output
        dtype = "torch.complex128 if tensor.is_complex() else torch.float64"
        text = _WIDE.format(dtype=dtype if is_complex else "torch.float64")
        yield text if all(one.layout for one in operands) else text.removesuffix(".contiguous()")
    yield _function("call", parameters, _returning(_statements(snippet), output))
    if wide and snippet.reference:
        yield _function("reference", parameters, _returning([snippet.reference], output))


def device_call(snippet: Snippet) -> str:
    given = snippet.arguments
    names = (
        name if has_operand(given[name]) else given[name].text for name in _parameters(snippet)
    )
    return f"call({', '.join(names)})"


def reference_call(snippet: Snippet) -> str:
    arguments = (_for_reference(name, snippet.arguments[name]) for name in _parameters(snippet))
    return f"{'reference' if snippet.reference else 'call'}({', '.join(arguments)})"


def _for_reference(name: str, value: Any) -> str:
    if isinstance(value, Code):
        return value.reference
    if isinstance(value, Operand):
        return f"wide({name})" if value.widened else f"{name}.cpu().clone()"
    if not isinstance(value, list):
        return repr(value)
    if len(forms := {_for_reference("one", item) for item in value}) == 1:
        return f"[{forms.pop()} for one in {name}]"
    return f"[{', '.join(_for_reference(f'{name}[{n}]', item) for n, item in enumerate(value))}]"


def _parameters(snippet: Snippet) -> list[str]:
    """The arguments that the device and the reference take in different forms."""
    return [
        name
        for name, value in snippet.arguments.items()
        if has_operand(value) or (isinstance(value, Code) and value.reference)
    ]


def _statements(snippet: Snippet) -> list[str]:
    """The lines that make the call. The last is an expression for its result."""
    parameters, words = _parameters(snippet), []
    for position, (name, value) in enumerate(snippet.arguments.items()):
        text = name if name in parameters else repr(value)
        if position < snippet.positional:
            words.append(text)
        elif name != snippet.gradient and not snippet.is_implied(name):
            words.append(f"{name}={text}")
    call = f"{snippet.function}({', '.join(words)})" + "[0]" * snippet.first_output
    if not snippet.gradient:
        return [call]
    leaves = (
        "*" * isinstance(snippet.arguments[name], list) + name
        for name in snippet.differentiated
        if name in parameters
    )
    return [
        f"leaves = [one.requires_grad_() for one in [{', '.join(leaves)}]]",
        f"output = {call}",
        f"torch.autograd.grad(output, leaves, {snippet.gradient})",
    ]


def _returning(statements: Sequence[str], output: str) -> list[str]:
    *before, last = statements
    if output == "result" or (output.startswith("result[") and output.count("result") == 1):
        lines = [f"return {last}{output.removeprefix('result')}"]
    else:
        lines = [
            "result = " * ("result" in output or "locals" in output) + last,
            f"return {output}",
        ]
    return [piece for line in [*before, *lines] for piece in _wrapped(line)]


def inputs(snippet: Snippet) -> Iterator[str]:
    """The lines that make each tensor. They take saved values from `saved`, by their labels."""
    if any("rand" in one.generator for one in snippet.operands().values()):
        yield "torch.manual_seed(0)"
    for name, value in snippet.arguments.items():
        if isinstance(value, Operand):
            yield from _wrapped(f"{name} = {_tensor(name, value)}")
        elif has_operand(value) and len(value) > LONGEST_LIST:
            moved = "one.to(DEVICE)" if next(filter(None, value)).on_device else "one"
            yield f'{name} = [{moved} for one in saved["{name}"]]'
        elif has_operand(value):
            items = [_tensor(label((name, n)), item) for n, item in enumerate(value)]
            if len(line := f"{name} = [{', '.join(items)}]") <= _WIDTH - 4:
                yield line
            else:
                yield from (f"{name} = [", *(f"    {item}," for item in items), "]")


def _tensor(name: str, operand: Operand | None) -> str:
    if not operand:
        return "None"
    stored, arrangement = list(operand.stored_shape), operand.arrangement
    target = ["DEVICE"] * operand.on_device
    if operand.generator:
        last = stored[-1] if stored else 1
        text = operand.generator.format(shape=stored, last=last, high=operand.high)
        target.append(f"torch.{operand.dtype}")
    else:
        text = f'saved["{name}"]'
    if arrangement == "channels-last":
        target.append("memory_format=torch.channels_last")
    text += f".to({', '.join(target)})" * bool(target)
    if arrangement == "transposed":
        text += ".mT.contiguous().mT"
    elif operand.layout and arrangement not in ("contiguous", "channels-last"):
        offset = f", offset={operand.layout.offset}" * bool(operand.layout.offset)
        text = f"strided({text}, {operand.layout.strides(operand.shape)}{offset})"
        text += f".expand({list(operand.shape)})" * (operand.stored_shape != operand.shape)
    return text + ".conj()" * operand.conjugated


def _function(name: str, parameters: Sequence[str], body: Sequence[str]) -> str:
    return "\n    ".join([f"def {name}({', '.join(parameters)}):", *body])


def _wrapped(line: str) -> list[str]:
    """A statement in a function, broken after the commas of its first brackets if it is long."""
    if len(line) <= _WIDTH - 4:
        return [line]
    # Only the spaces after commas outside square brackets may become line breaks.
    depth, kept = 0, []
    for before, character in zip(f" {line}", line, strict=False):
        depth += (character == "[") - (character == "]")
        kept.append("\0" if character == " " and (depth or before != ",") else character)
    pieces = textwrap.wrap(
        "".join(kept),
        _WIDTH - 4,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [piece.replace("\0", " ") for piece in pieces]
