import type { Engine, Verb } from "./engine.js";
import { InputError } from "./errors.js";
import type { InputTensor, Value } from "./types.js";
import { readValue, StoredInputs, type StoredTensor } from "./values.js";

export function mapMembers<From, To>(
  members: Record<string, From>,
  convert: (member: From, name: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(members).map(([name, it]) => [name, convert(it, name)]));
}

/** The calls of a model and its sessions into their engine, which take turns. */
export class Calls {
  #engine: Engine | undefined;
  /** Settles when every call so far has. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  get engine(): Engine {
    if (this.#engine === undefined) {
      throw new InputError("the model has been disposed of");
    }
    return this.#engine;
  }

  /** Copies the values before it returns. `read` sees the reply while that is still valid. */
  async send<Reply, Result>(
    verb: Verb,
    request: object,
    values: Record<string, Value<InputTensor>>,
    read: (reply: Reply, engine: Engine) => Result,
  ): Promise<Result> {
    const engine = this.engine;
    if (typeof values !== "object" || values === null) {
      throw new InputError(`expected an object of inputs by name, found ${values}`);
    }
    const stored = new StoredInputs(engine.heap);
    try {
      const whole = { ...request, values: mapMembers(values, (it, name) => stored.add(name, it)) };
      const done = this.#queue.then(async () => read(await engine.call(verb, whole), engine));
      this.#queue = done.then(ignore, ignore);
      return await done;
    } finally {
      stored.free();
    }
  }

  /** For a call that takes and gives values by name. */
  exchange<Output extends Value>(
    verb: Verb,
    request: object,
    values: Record<string, Value<InputTensor>>,
  ): Promise<Record<string, Output>> {
    return this.send(verb, request, values, (reply: Record<string, Value<StoredTensor>>, engine) =>
      mapMembers(reply, (value) => readValue(engine.heap, value) as Output),
    );
  }

  /** Ends the engine once the calls under way have finished. */
  close(): void {
    const engine = this.#engine;
    this.#engine = undefined;
    this.#queue = this.#queue.then(() => engine?.close());
  }
}

export function ignore(): void {}
