"""The graphs of one solve's nodes as named arrays, in which what they share stands once."""

from collections.abc import Mapping

import numpy as np

from dso_branch.solver.graph import STATIC, Graph

Arrays = Mapping[str, np.ndarray]


class Packer:
    def __init__(self) -> None:
        self._count, self._nodes = 0, dict[str, np.ndarray]()
        self._rows: dict[tuple[bytes, bytes, bytes], int] = {}
        """Each distinct row's number, by its fixed features, columns and coefficients."""

    def add(self, graph: Graph) -> None:
        ends, numbers = np.cumsum(graph.sizes).tolist(), []
        for fixed, start, end in zip(graph.rows[:, :STATIC], [0, *ends], ends, strict=False):
            row = (fixed.tobytes(), graph.columns[start:end].tobytes(), graph.coefficients[start:end].tobytes())
            numbers.append(self._rows.setdefault(row, len(self._rows)))
        variables = graph.variables.T.copy().view(np.uint32)
        own = {
            "variables": _against(variables, self._nodes["variables_0"]) if self._count else variables,
            "row_steps": np.diff(numbers, prepend=0).astype(np.int32),
            "row_states": graph.rows[:, STATIC:].T.copy(),
            "candidates": graph.candidates.astype(np.int32),
        }
        self._nodes |= {f"{name}_{self._count}": array for name, array in own.items()}
        self._count += 1

    def arrays(self) -> Arrays:
        if not self._count:
            return {}
        fixed, columns, coefficients = ([row[part] for row in self._rows] for part in range(3))
        return self._nodes | {
            "row_features": np.frombuffer(b"".join(fixed), np.float32).reshape(-1, STATIC),
            "row_sizes": np.array([len(each) // 4 for each in columns], np.int32),
            "row_columns": np.frombuffer(b"".join(columns), np.int32),
            "row_coefficients": np.frombuffer(b"".join(coefficients), np.float32),
        }


def unpacked(arrays: Arrays, node: int) -> Graph:
    """It asks `arrays` for the shared ones and this node's, and for no other node's but the first one's variables."""
    variables = arrays[f"variables_{node}"]
    variables = _against(variables, arrays["variables_0"]) if node else variables
    numbers, all_sizes = np.cumsum(arrays[f"row_steps_{node}"]), arrays["row_sizes"]
    sizes = all_sizes[numbers]
    edges = np.repeat(np.cumsum(all_sizes)[numbers] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
    return Graph(
        variables.view(np.float32).T.copy(),
        np.hstack([arrays["row_features"][numbers], arrays[f"row_states_{node}"].T]),
        sizes,
        arrays["row_columns"][edges],
        arrays["row_coefficients"][edges],
        arrays[f"candidates_{node}"].astype(np.int64),
    )


def _against(variables: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Values that are those of the first node become zeros, which take no room once compressed. It undoes itself."""
    return variables ^ first if variables.shape == first.shape else variables
