import { Calls, mapMembers } from "./calls.js";
import { Engine } from "./engine.js";
import { InputError } from "./errors.js";
import { Session } from "./session.js";
import type { Explanation, InputTensor, LoadOptions, Tensor, Value, ValueInfo } from "./types.js";
import { StoredInputs } from "./values.js";

interface Description {
  inputs: ValueInfo[];
  outputs: ValueInfo[];
  metadata: Record<string, string>;
}

/** A loaded model, as `load` gives it. */
export class Model {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The file's `metadata_props`. */
  readonly metadata: Readonly<Record<string, string>>;
  readonly #calls: Calls;

  /** @internal */
  constructor(engine: Engine, description: Description) {
    this.#calls = new Calls(engine);
    this.inputs = description.inputs;
    this.outputs = description.outputs;
    this.metadata = description.metadata;
  }

  /**
   * The inputs are copied before this returns, and runs take turns. A model that gives sequences,
   * maps or optionals is called as `run<Value>(...)`.
   */
  async run<Output extends Value = Tensor>(
    inputs: Record<string, Value<InputTensor>>,
  ): Promise<Record<string, Output>> {
    return this.#calls.exchange<Output>("run", {}, inputs);
  }

  /**
   * Starts a series of runs that keep their state. `state` maps each input of the state to the
   * output that feeds it next; by default the pairs are found by their usual names.
   */
  session(state: Record<string, string> = {}): Promise<Session> {
    return Session.start(this.#calls, state);
  }

  explain(): Explanation {
    const { fields, text } = this.#calls.engine.callNow<{ fields: object; text: string }>(
      "explain",
    );
    return Object.defineProperty(fields, "toString", { value: () => text }) as Explanation;
  }

  /** Gives back the model's memory and WebNN objects, once the runs under way have finished. */
  dispose(): void {
    this.#calls.close();
  }
}

function bytesOf(source: unknown): Uint8Array {
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  }
  if (Object.prototype.toString.call(source).endsWith("ArrayBuffer]")) {
    return new Uint8Array(source as ArrayBuffer);
  }
  throw new InputError(`expected the bytes of a file, found a value of type ${typeof source}`);
}

/** Loads an ONNX or TFLite model onto devices. The bytes must not change until it has. */
export async function load(
  bytes: ArrayBuffer | ArrayBufferView,
  options: LoadOptions = {},
): Promise<Model> {
  const engine = await Engine.create();
  const stored = new StoredInputs(engine.heap);
  const store = (file: unknown) => {
    const data = bytesOf(file);
    return stored.add("file", { data, shape: [data.length] });
  };
  try {
    const external = options?.external_data;
    const description = await engine.call<Description>("load", {
      file: store(bytes),
      external_data: mapMembers(external ?? {}, store),
      options: external === undefined ? options : { ...options, external_data: undefined },
    });
    return new Model(engine, description);
  } catch (error) {
    engine.close();
    throw error;
  }
}
