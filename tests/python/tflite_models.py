"""Builds small TFLite models with LiteRT's own schema, and runs them with LiteRT as the oracle."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import offramp

TYPES = {name.lower(): code for name, code in vars(schema.TensorType).items() if name.isupper()}
FUSED = {"none": 0, "relu": 1, "relu_n1_to_1": 2, "relu6": 3, "tanh": 4}
SAME, VALID = 0, 1


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(dtype, *shape, low=None, high=None, seed=0):
    """From `low` to `high`, both included."""
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True)


def ints(*values):
    return np.array(values, np.int32)


def options(table, **fields):
    """Such as options("Conv2D", strideW=2)."""
    made = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


@dataclass
class Quantized:
    """Integers, or only their type, with what they stand for."""

    stored: object
    scale: object
    zero_point: object = 0
    axis: int = 0


@dataclass
class Fed:
    """Marks an operand as an input of the model. Any other is a constant."""

    value: object


@dataclass
class Variable:
    """The state of a recurrent op, given as zeros."""

    value: object


class Net:
    """One subgraph. Tensors are known by their indices."""

    def __init__(self, open_sizes=False):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.codes, self.contents, self.feeds = [], {}, {}
        self.open_sizes = open_sizes

    def tensor(self, kind="float32", shape=(), name=None):
        tensor = schema.TensorT()
        if isinstance(kind, Quantized):
            tensor.quantization = parameters = schema.QuantizationParametersT()
            parameters.scale = np.ravel(kind.scale).astype(np.float32)
            parameters.zeroPoint = np.resize(kind.zero_point, len(parameters.scale)).astype(
                np.int64
            )
            parameters.quantizedDimension = kind.axis
            kind = kind.stored
        if isinstance(kind, np.ndarray | np.generic):
            kind, shape = "string" if kind.dtype.kind in "SO" else kind.dtype.name, kind.shape
        tensor.type = TYPES[kind if isinstance(kind, str) else np.dtype(kind).name]
        tensor.shape = list(shape)
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, value, name=None):
        index = self.tensor(value, name=name)
        tensor = self.graph.tensors[index]
        if self.open_sizes and tensor.shape:
            # Converters leave no channels open.
            tensor.shapeSignature = [-1] * (len(tensor.shape) - 1) + tensor.shape[-1:]
        self.graph.inputs.append(index)
        self.feeds[tensor.name] = np.asarray(stored_of(value))
        return index

    def constant(self, value, name=None):
        index = self.tensor(value, name=name)
        array = np.asarray(stored_of(value))
        self.contents[index] = pack_strings(array) if array.dtype.kind == "S" else array.tobytes()
        return index

    def operand(self, value):
        if value is None or isinstance(value, int):
            return -1 if value is None else value
        if isinstance(value, Variable):
            index = self.tensor(value.value)
            self.graph.tensors[index].isVariable = True
            return index
        return self.input(value.value) if isinstance(value, Fed) else self.constant(value)

    def op(self, name, operands, results="float32", settings=None):
        """`results` is a type or a tensor, or a list of these. So is what is returned."""
        op = schema.OperatorT()
        op.inputs = [self.operand(it) for it in operands]
        listed = results if isinstance(results, list) else [results]
        op.outputs = [it if isinstance(it, int) else self.tensor(it) for it in listed]
        table = type(settings).__name__.removesuffix("T")
        if isinstance(settings, bytes):
            op.customOptions = list(settings)
        elif hasattr(schema.BuiltinOptions2, table):
            op.builtinOptions2Type, op.builtinOptions2 = (
                getattr(schema.BuiltinOptions2, table),
                settings,
            )
        elif settings is not None:
            op.builtinOptionsType, op.builtinOptions = (
                getattr(schema.BuiltinOptions, table),
                settings,
            )
        self.graph.operators.append(op)
        self.codes.append(name)
        return op.outputs if isinstance(results, list) else op.outputs[0]

    def give(self, *tensors):
        self.graph.outputs += tensors
        return self


def stored_of(value):
    return value.stored if isinstance(value, Quantized) else value


def pack_strings(array):
    texts = array.ravel().tolist()
    starts = 4 * (len(texts) + 2) + np.cumsum([0, *map(len, texts)])
    return np.array([len(texts), *starts], np.int32).tobytes() + b"".join(texts)


def operator_code(name):
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
    code.customCode = None if hasattr(schema.BuiltinOperator, name) else name
    return code


def add_buffer(model, contents):
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(contents, np.uint8)
    return len(model.buffers) - 1


def assemble(*nets):
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    names = sorted({name for net in nets for name in net.codes})
    model.operatorCodes = [operator_code(name) for name in names]
    model.subgraphs = [net.graph for net in nets]
    for net in nets:
        for op, name in zip(net.graph.operators, net.codes, strict=True):
            op.opcodeIndex = names.index(name)
        for index, contents in net.contents.items():
            net.graph.tensors[index].buffer = add_buffer(model, contents)
    return model


def to_bytes(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def serialize(*nets):
    return to_bytes(assemble(*nets))


def litert(model, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    return Interpreter(model_content=model, experimental_op_resolver_type=kernels, num_threads=1)


def run_litert(interpreter, feeds):
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], feeds[port["name"]])
    interpreter.invoke()
    return {
        # It refuses to give out a tensor without elements.
        it["name"]: interpreter.get_tensor(it["index"])
        if it["shape"].all()
        else np.empty(it["shape"], it["dtype"])
        for it in interpreter.get_output_details()
    }


def assert_agrees(found, expected, tolerance=1e-5, steps=0):
    """Floats within `tolerance` of the largest finite value, and integers within `steps`."""
    for name, wanted in expected.items():
        assert (found[name].dtype, found[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
            np.testing.assert_allclose(found[name], wanted, 0, tolerance * largest, err_msg=name)
        elif steps:
            np.testing.assert_allclose(found[name].astype(int), wanted, 0, steps, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], wanted, err_msg=name)


def check(*nets, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, **limits):
    """Returns the loaded model."""
    contents = serialize(*nets)
    expected = run_litert(litert(contents, kernels), nets[0].feeds)
    model = offramp.load(contents, ["cpu"], threads=1)
    assert_agrees(model.run(nets[0].feeds), expected, **limits)
    return model


def one_op(name, operands, results="float32", settings=None, open_sizes=False):
    """Unless some operand is marked as fed, the first one is."""
    net = Net(open_sizes)
    if not any(isinstance(it, Fed) for it in operands):
        operands = [Fed(operands[0]), *operands[1:]]
    return net.give(
        *net.op(name, operands, results if isinstance(results, list) else [results], settings)
    )


def check_op(name, operands, results="float32", settings=None, open_sizes=False, **limits):
    return check(one_op(name, operands, results, settings, open_sizes), **limits)


def conv_net(dtype):
    """A block of MobileNetV2 and a classifier, with an open batch."""
    net, shift = Net(), 128 * (dtype == np.uint8)

    def real(scale, zero_point=-3):
        return (
            "float32"
            if dtype == np.float32
            else Quantized(np.dtype(dtype).name, scale, zero_point + shift)
        )

    def layer(input_scale, *shape, axis=0):
        bias = noise(shape[axis]) / 4
        if dtype == np.float32:
            return noise(*shape) / 4, bias
        scale = 0.004 if dtype == np.uint8 else np.linspace(0.003, 0.005, shape[axis])
        weights = (integers(np.int8, *shape, low=-127).astype(int) + shift).astype(dtype)
        sums = np.float32(scale) * np.float32(input_scale)
        return Quantized(weights, scale, shift, axis), Quantized(
            (bias / sums).astype(np.int32), sums
        )

    image = (
        noise(1, 12, 12, 3)
        if dtype == np.float32
        else Quantized(integers(dtype, 1, 12, 12, 3), 0.02, shift - 3)
    )
    x = net.input(image, "image")
    net.graph.tensors[x].shapeSignature = [-1, 12, 12, 3]
    x = net.op("PAD", [x, ints([0, 0], [0, 1], [0, 1], [0, 0])], real(0.02))
    table = options(
        "Conv2D", padding=VALID, strideH=2, strideW=2, fusedActivationFunction=FUSED["relu6"]
    )
    skip = net.op("CONV_2D", [x, *layer(0.02, 8, 3, 3, 3)], real(6 / 255, -128), table)
    x = net.op("PAD", [skip, ints([0, 0], [1, 1], [1, 1], [0, 0])], real(6 / 255, -128))
    table = options("DepthwiseConv2D", padding=VALID, strideH=1, strideW=1, depthMultiplier=1)
    x = net.op("DEPTHWISE_CONV_2D", [x, *layer(6 / 255, 1, 3, 3, 8, axis=3)], real(0.06), table)
    x = net.op("HARD_SWISH", [x], real(0.03, -110))
    x = net.op(
        "CONV_2D",
        [x, *layer(0.03, 8, 1, 1, 8)],
        real(0.05),
        options("Conv2D", strideH=1, strideW=1),
    )
    x = net.op("ADD", [x, skip], real(0.07), options("Add"))
    x = net.op("MEAN", [x, ints(1, 2)], real(0.03), options("Reducer"))
    logits = net.tensor(real(0.05), name="logits")
    return net.give(
        net.op("FULLY_CONNECTED", [x, *layer(0.03, 5, 8)], logits, options("FullyConnected"))
    )
