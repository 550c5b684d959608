"""Print the megapixels per second of a U-Net with a ResNet-18 encoder, as deep-learning plugins run it.

Only the forward pass is timed, on ONNX Runtime and all cores. The weights are random, which changes no timing.
"""

import timeit
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

SIDE = 512
ENCODER_WIDTHS = (64, 128, 256, 512)
DECODER_WIDTHS = (256, 128, 64, 32, 16)
RUNS = 13


class Value(NamedTuple):
    name: str
    channels: int


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.arrays: list[onnx.TensorProto] = []
        self._rng = np.random.default_rng(0)

    def array(self, values: Any) -> str:
        name = f"array{len(self.arrays)}"
        self.arrays.append(onnx.numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def apply(self, operator: str, x: Value, *others: str, channels: int = 0, **attributes: Any) -> Value:
        name = f"value{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, [x.name, *others], [name], **attributes))
        return Value(name, channels or x.channels)

    def convolve(self, x: Value, channels: int, size: int = 3, stride: int = 1, rectify: bool = True) -> Value:
        kernel = self._rng.standard_normal((channels, x.channels, size, size)) / (size * x.channels**0.5)
        weights = (self.array(kernel), self.array(np.zeros(channels)))
        result = self.apply("Conv", x, *weights, channels=channels, strides=(stride, stride), pads=4 * [size // 2])
        return self.apply("Relu", result) if rectify else result

    def residual_block(self, x: Value, channels: int) -> Value:
        """A block that widens also halves the resolution."""
        widens = channels > x.channels
        hidden = self.convolve(x, channels, stride=2 if widens else 1)
        residual = self.convolve(hidden, channels, rectify=False)
        shortcut = self.convolve(x, channels, size=1, stride=2, rectify=False) if widens else x
        return self.apply("Relu", self.apply("Add", residual, shortcut.name))

    def decoder_block(self, x: Value, skip: Value | None, channels: int) -> Value:
        nearest = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
        x = self.apply("Resize", x, "", self.array([1, 1, 2, 2]), channels=x.channels, **nearest)
        if skip:
            x = self.apply("Concat", x, skip.name, channels=x.channels + skip.channels, axis=1)
        return self.convolve(self.convolve(x, channels), channels)


def unet() -> onnx.ModelProto:
    graph = Graph()
    picture = Value("picture", 3)
    stages = [graph.convolve(picture, ENCODER_WIDTHS[0], size=7, stride=2)]
    x = graph.apply("MaxPool", stages[0], kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
    for channels in ENCODER_WIDTHS:
        x = graph.residual_block(graph.residual_block(x, channels), channels)
        stages.append(x)
    for skip, channels in zip([*stages[-2::-1], None], DECODER_WIDTHS, strict=True):
        x = graph.decoder_block(x, skip, channels)
    first, last = (
        onnx.helper.make_tensor_value_info(value.name, onnx.TensorProto.FLOAT, (1, value.channels, SIDE, SIDE))
        for value in (picture, graph.convolve(x, 1, rectify=False))
    )
    whole = onnx.helper.make_graph(graph.nodes, "U-Net", [first], [last], graph.arrays)
    return onnx.helper.make_model_gen_version(whole, opset_imports=[onnx.helper.make_opsetid("", 17)])


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(unet().SerializeToString())
    inputs = {"picture": np.random.default_rng(0).random((1, 3, SIDE, SIDE), np.float32)}
    seconds = timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=RUNS)
    print(SIDE**2 / 1e6 / np.median(seconds))
