/** NumPy's names, such as "float32". */
export type DType = string;

/**
 * Row-major elements. "bool" is held in a Uint8Array. "float16" and "bfloat16" come as their bits
 * in a Uint16Array, and narrower types as packed bytes; a Float16Array may be given too.
 */
export type TensorData =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint8ClampedArray
  | Uint16Array
  | Uint32Array
  | BigUint64Array
  | string[];

export interface Tensor {
  dtype: DType;
  shape: number[];
  data: TensorData;
}

export interface InputTensor {
  /** The default is the type of `data`. */
  dtype?: DType;
  shape: readonly number[];
  data: TensorData | ArrayBufferView;
}

/** A tensor, a sequence, a map as two tensors of one length, or an empty optional. */
export type Value<T = Tensor> = T | Value<T>[] | { keys: T; values: T } | null;

export interface ValueInfo {
  name: string;
  dtype: DType;
  /** Sizes, and the names of open ones. Null if the rank is open too. */
  shape: (number | string)[] | null;
  kind: "tensor" | "sequence" | "map";
  optional: boolean;
  /** What the integers of a quantised input or output stand for. */
  quantization: { scale: number; zero_point: number } | null;
}

/** Makes an input take images. It becomes `(image - mean) / std * scale`, on the device. */
export interface Preprocessing {
  /** The default is "uint8". */
  dtype?: DType;
  /** Whether images arrive as [N, H, W, C], which is the default. */
  channels_last?: boolean;
  swap_channels?: boolean;
  mean?: number | readonly number[];
  scale?: number | readonly number[];
  std?: number | readonly number[];
  /** With this, images may have any size. */
  resize?: "stretch" | "crop" | "letterbox";
  /** The pixel value around a letterboxed image. The default is 114. */
  pad?: number;
  /** The default is true. */
  antialias?: boolean;
}

export interface LoadOptions {
  /** In order of preference: "auto" (the default), "webnn", "cpu" or "reference". */
  devices?: string | readonly string[];
  /** What happens when the named devices all decline a node. The default is "warn". */
  fallback?: "allow" | "warn" | "forbid";
  /** The lowest in which a device may compute. */
  precision?: "fp32" | "tf32" | "fp16" | "bf16";
  /** Any named values, inner ones too. Only what they need is run. */
  outputs?: readonly string[];
  /** Pins the open dimensions of inputs. */
  shapes?: Record<string, readonly number[]>;
  optimize?: boolean;
  /** Per-device settings, such as `{"cpu.winograd": false}`. */
  options?: Record<string, boolean | number | string>;
  preprocess?: Record<string, Preprocessing>;
  /** Passes to skip; and "fusion". */
  disable?: readonly string[];
  /** Bounds on nesting, and on the bytes of one tensor and of all arenas. */
  limits?: { max_nesting?: number; max_allocation?: number; max_memory?: number };
  /** Names of nodes, or op types, that `precision` does not apply to. */
  keep_fp32?: readonly string[];
  /** Names of nodes, or op types, that run on the CPU. That is no fallback. */
  keep_on_cpu?: readonly string[];
  /** The files that the model keeps weights in, by the names that it gives them. */
  external_data?: Record<string, ArrayBuffer | ArrayBufferView>;
}

export interface DeviceInfo {
  name: string;
  available: boolean;
  /** What is missing; empty if the back end is available. */
  reason: string;
}

export interface NodeName {
  name: string;
  op: string;
}

/** What runs where, and why. A `scope` is empty in the main graph, and else names a nested one. */
export interface Explanation {
  devices: { name: string; description: string }[];
  partitions: {
    device: string;
    scope: string;
    reference: boolean;
    fallback: boolean;
    nodes: NodeName[];
  }[];
  transfers: {
    value: string;
    scope: string;
    type: string;
    source: string;
    destination: string;
    bytes: number | null;
  }[];
  refusals: { node: NodeName; scope: string; device: string; reason: string }[];
  unplaced: string[];
  fusions: { device: string; scope: string; kernel: string; nodes: NodeName[] }[];
  graph: { node: NodeName; inputs: string[]; outputs: string[]; types: string[] }[];
  /** The nodes of control flow, which the host drives. */
  on_host: NodeName[];
  /** As `offramp explain` prints it. */
  toString(): string;
}
