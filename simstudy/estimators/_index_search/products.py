"""Products of matrices with few rows, in the CPU's vector instructions and within its cache.

They are the inner loops of both index models. For most of them a call to BLAS would cost more than the work.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel

intrinsic: Any = extending.intrinsic  # its stubs count the typing context among the caller's arguments

# A kernel with these options may reorder a sum, and so vectorise it. Infinity and NaN keep their meaning.
VECTORISED: dict[str, Any] = {"fastmath": {"reassoc", "contract"}}
BLOCK = 544  # rows at a time, so that temporaries stay in the cache; a power of 2 would crowd its sets


@intrinsic
def add_outer(_: Any, array: Any, row: Any, left: Any, right: Any) -> Any:
    """Add the outer product of two tuples of floats, flattened, to a row of a C-ordered matrix.

    That is ``array[row] += np.outer(left, right).ravel()``, as one vector operation. Numba does not
    vectorise so short a loop by itself.
    """
    if not (array.ndim == 2 and array.layout == "C" and array.dtype == left.dtype == right.dtype):
        return None
    pairs = [(i, j) for i in range(left.count) for j in range(right.count)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_value_type(array.dtype), len(pairs))
        factors = [vector(None), vector(None)]
        for lane, pair in enumerate(pairs):
            for side in (0, 1):
                entry = builder.extract_value(arguments[2 + side], pair[side])
                factors[side] = builder.insert_element(factors[side], entry, cgutils.int32_t(lane))

        matrix = context.make_array(array)(context, builder, arguments[0])
        position = context.cast(builder, arguments[1], row, types.intp)
        last = [position, cgutils.intp_t(len(pairs) - 1)]
        cgutils.get_item_pointer(
            context, builder, array, matrix, last, boundscheck=context.enable_boundscheck
        )
        first = cgutils.get_item_pointer(context, builder, array, matrix, [position, cgutils.intp_t(0)])
        address = builder.bitcast(first, vector.as_pointer())
        product = builder.fmul(*factors, flags=["contract"])
        total = builder.fadd(builder.load(address, align=8), product, flags=["contract"])
        builder.store(total, address, align=8)

    return types.void(array, row, left, right), emit


@kernel(**VECTORISED)
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(**VECTORISED)
def add_lower_products(out: Array, start: int, left: Array, right: Array) -> None:
    """Add the lower triangle of left @ right.T to the block that begins at out[start, start]."""
    # Two rows by four at a time, so that products share their loads. Any beyond the edge are dropped.
    for j in range(0, len(left), 2):
        last = min(j + 1, len(left) - 1)
        for k in range(0, last + 1, 4):
            k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for i in range(left.shape[1]):
                a, b = left[j, i], left[last, i]
                r0, r1, r2, r3 = right[k, i], right[k1, i], right[k2, i], right[k3, i]
                a0, a1, a2, a3 = a0 + a * r0, a1 + a * r1, a2 + a * r2, a3 + a * r3
                b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
            sums = ((a0, a1, a2, a3), (b0, b1, b2, b3))
            for row in range(j, last + 1):
                for column in range(k, min(k3, row) + 1):
                    out[start + row, start + column] += sums[row - j][column - k]


@kernel(**VECTORISED)
def weighted_gram(rows: Array, weights: Array) -> Array:
    """rows @ diag(weights) @ rows.T."""
    m, n = rows.shape
    gram = np.zeros((m, m))
    for start in range(0, n, BLOCK):
        w = weights[start : start + BLOCK]
        plain, weighted = np.empty((m, len(w))), np.empty((m, len(w)))
        for j in range(m):
            row = rows[j][start : start + BLOCK]
            for i in range(len(w)):
                plain[j, i], weighted[j, i] = row[i], row[i] * w[i]
        add_lower_products(gram, np.intp(0), weighted, plain)
    for j in range(m):
        for k in range(j):
            gram[k, j] = gram[j, k]
    return gram


@kernel
def product_with_part(matrix: Array, rows: Array, start: int) -> Array:
    """matrix @ rows[:, start : start + BLOCK].

    Getting the memory for a product with all the columns would take longer than the product.
    """
    part = np.empty((len(rows), min(BLOCK, rows.shape[1] - start)))
    for j in range(len(rows)):
        row = rows[j][start:]
        for i in range(part.shape[1]):
            part[j, i] = row[i]
    return np.dot(matrix, part)


@kernel
def multiply_in_place(matrix: Array, rows: Array) -> None:
    for start in range(0, rows.shape[1], BLOCK):
        product = product_with_part(matrix, rows, start)
        for j in range(len(rows)):
            row = rows[j][start:]
            for i in range(product.shape[1]):
                row[i] = product[j, i]
