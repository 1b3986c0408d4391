"""Compiles a function to object code that needs neither numba nor this very processor."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding, ir

from dso_branch.native import helper, type_of, types

_WORD, _INT, _BYTES = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()
_HEADER, _REFERENCES, _DATA, _SIZE = 6, 0, 3, 4
"""The words of numba's MemInfo, which counts the references to an array."""


@cache
def machine() -> Any:
    """The oldest processor of this architecture."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(opt=3, jit=True)


def compiled(function: Callable[..., Any], arguments: Sequence[Any], symbol: str) -> bytes:
    """It exports `int symbol(arguments)`, which gives 0 in place of an exception, such as for lack of memory."""
    signature, dispatcher = types.int32(*map(type_of, arguments)), helper(function)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature.args]
    context = result.target_context
    module = context.create_module(symbol)
    inner = context.declare_function(module, result.fndesc)
    outer = ir.Function(module, ir.FunctionType(_INT, [*map(context.get_value_type, signature.args)]), symbol)
    builder = ir.IRBuilder(outer.append_basic_block())
    status, value = context.call_conv.call_function(builder, inner, types.int32, signature.args, outer.args)
    builder.ret(builder.select(status.is_error, _INT(0), value))
    _define_allocator(module)

    linked = binding.parse_assembly(result.library.get_llvm_str())
    linked.link_in(binding.parse_assembly(str(module)))
    for each in (*linked.functions, *linked.global_variables):
        if each.is_declaration and each.name.startswith(("NRT_", "numba_")):
            raise RuntimeError(f"{function.__name__} would need {each.name}, of numba's runtime.")
        if not each.is_declaration and each.name != symbol and not each.name.startswith("llvm."):
            each.linkage = "internal"
    return bytes(machine().emit_object(linked))


def _define_allocator(module: Any) -> None:
    """The two functions of numba's runtime that arrays need."""
    malloc = ir.Function(module, ir.FunctionType(_WORD, [_WORD]), "malloc")
    allocate = ir.Function(module, ir.FunctionType(_BYTES, [_WORD, _INT]), "NRT_MemInfo_alloc_aligned")
    builder, size = ir.IRBuilder(allocate.append_basic_block()), allocate.args[0]
    block = builder.call(malloc, [builder.add(size, _WORD(8 * _HEADER))])
    with builder.if_then(builder.icmp_unsigned("!=", block, _WORD(0))):
        words = builder.inttoptr(block, _WORD.as_pointer())
        for at, value in ((_REFERENCES, _WORD(1)), (_DATA, builder.add(block, _WORD(8 * _HEADER))), (_SIZE, size)):
            builder.store(value, builder.gep(words, [_INT(at)]))
    builder.ret(builder.inttoptr(block, _BYTES))

    free = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD]), "free")
    release = ir.Function(module, ir.FunctionType(ir.VoidType(), [_BYTES]), "NRT_MemInfo_call_dtor")
    builder = ir.IRBuilder(release.append_basic_block())
    builder.call(free, [builder.ptrtoint(release.args[0], _WORD)])
    builder.ret_void()
