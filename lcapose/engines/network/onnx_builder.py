"""Assemble ONNX graphs with 8-bit matrix products."""

import importlib.machinery
import importlib.util
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators

Shape = Sequence[int | str]  # a string names a dynamic dimension


def _import_schema() -> ModuleType:
    """Import ONNX's protobuf classes alone: `import onnx` takes a second, in `ml_dtypes`."""
    package = importlib.util.find_spec("onnx")
    assert package is not None
    spec = importlib.machinery.PathFinder.find_spec(
        "onnx_ml_pb2", package.submodule_search_locations
    )
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_schema = _import_schema()
FLOAT_TYPE = _schema.TensorProto.FLOAT


def _get_tensor_type(dtype: Any) -> int:
    """Return ONNX's code for a NumPy type."""
    name = np.dtype(dtype).name
    return _schema.TensorProto.DataType.Value("FLOAT" if name == "float32" else name.upper())


class GraphBuilder:
    """Accumulates ONNX nodes. Each `add_` method returns the name of its output tensor."""

    def __init__(self) -> None:
        self._model = _schema.ModelProto(ir_version=8)
        self._model.opset_import.add(domain="", version=17)
        self._model.opset_import.add(domain=CONTRIB_DOMAIN, version=1)
        self._graph = self._model.graph
        self._graph.name = "lcapose"

    def add_input(self, name: str, dtype: Any, shape: Shape) -> str:
        """Declare an input of the graph, with a NumPy `dtype`."""
        tensor_type = self._graph.input.add(name=name).type.tensor_type
        tensor_type.elem_type = _get_tensor_type(dtype)
        for size in shape:
            tensor_type.shape.dim.add(
                **{"dim_param" if isinstance(size, str) else "dim_value": size}
            )
        return name

    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add an operator. An input is a tensor's name, or an array that becomes an initializer."""
        return self.add_multi_output_node(operator, 1, *inputs, **attributes)[0]

    def add_multi_output_node(
        self,
        operator: str,
        output_count: int,
        *inputs: str | np.ndarray,
        domain: str = "",
        **attributes: int | float | list[int],
    ) -> list[str]:
        """Add an operator as `add_node` does, and return the names of its outputs."""
        names = [item if isinstance(item, str) else self._add_initializer(item) for item in inputs]
        outputs = [f"n{len(self._graph.node)}.{index}" for index in range(output_count)]
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=outputs)
        for name, value in attributes.items():
            if isinstance(value, list):
                node.attribute.add(name=name, type="INTS", ints=value)
            elif isinstance(value, float):
                node.attribute.add(name=name, type="FLOAT", f=value)
            else:
                node.attribute.add(name=name, type="INT", i=value)
        return outputs

    def _add_initializer(self, array: np.ndarray) -> str:
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        name = f"c{len(self._graph.initializer)}"
        data_type = _get_tensor_type(array.dtype)
        self._graph.initializer.add(
            name=name, dims=array.shape, data_type=data_type, raw_data=array.tobytes()
        )
        return name

    def add_quantized_linear(
        self, features: str, kernel: np.ndarray, scales: np.ndarray, bias: np.ndarray
    ) -> str:
        """Add `features @ (kernel * scales) + bias`, quantizing float `features` at run time."""
        no_zero_point = ""
        inputs = (features, kernel, scales, no_zero_point, bias)
        return self.add_node("DynamicQuantizeMatMul", *inputs, domain=CONTRIB_DOMAIN)

    def serialize(self, *output_names: str, dtype: Any = np.float32) -> bytes:
        """Declare the graph's outputs, with a NumPy `dtype`, and return the serialized model."""
        for name in output_names:
            self._graph.output.add(name=name).type.tensor_type.elem_type = _get_tensor_type(dtype)
        return self._model.SerializeToString()
