"""Raw addresses in Numba, which let separately compiled and cached pieces call each other."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic


@intrinsic
def call_at(context: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Call ``double f(void*, void*, void*, void*)`` at `address` with contiguous arrays or addresses."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        void = ir.IntType(8).as_pointer()
        pointers = [
            builder.bitcast(context.make_array(kind)(context, builder, value).data, void)
            if isinstance(kind, types.Array)
            else builder.inttoptr(value, void)
            for kind, value in zip(signature.args[1:], args[1:], strict=True)
        ]
        function = builder.inttoptr(args[0], ir.FunctionType(ir.DoubleType(), [void] * 4).as_pointer())
        return builder.call(function, pointers)

    return types.float64(address, a, b, c, d), build
