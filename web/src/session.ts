import { type Calls, ignore } from "./calls.js";
import { InputError } from "./errors.js";
import type { InputTensor, Tensor, Value } from "./types.js";

let count = 0;

function whole(name: string, value: number): number {
  if (!Number.isSafeInteger(value)) {
    throw new InputError(`${name}: expected a whole number, found ${value}`);
  }
  return value;
}

/**
 * Runs of one model that keep its state between them, as `Model.session` gives them. Its calls take
 * turns with the model's, and one that fails leaves the state as it was.
 */
export class Session {
  readonly #calls: Calls;
  readonly #id = ++count;

  private constructor(calls: Calls) {
    this.#calls = calls;
  }

  /** @internal */
  static async start(calls: Calls, state: Record<string, string>): Promise<Session> {
    const session = new Session(calls);
    await session.#tell("start", state);
    return session;
  }

  /**
   * As `Model.run`, but the state is neither given nor returned. If `logits_to_keep` is positive,
   * the output `logits` has only so many of its last positions.
   */
  async run<Output extends Value = Tensor>(
    inputs: Record<string, Value<InputTensor>>,
    options: { logits_to_keep?: number } = {},
  ): Promise<Record<string, Output>> {
    const argument = whole("logits_to_keep", options.logits_to_keep ?? 0);
    return this.#calls.exchange("session", { id: this.#id, method: "run", argument }, inputs);
  }

  /** The rows in the longest cache. */
  length(): Promise<number> {
    const request = { id: this.#id, method: "length" };
    return this.#calls.send("session", request, {}, (reply: { length: number }) => reply.length);
  }

  /** Goes back to the start: empty caches, and zeros for other state. */
  reset(): Promise<void> {
    return this.#tell("reset");
  }

  /** A session that goes on from the same state by itself. */
  async copy(): Promise<Session> {
    const twin = new Session(this.#calls);
    await this.#tell("copy", twin.#id);
    return twin;
  }

  /** Drops the caches' rows past `length`. */
  async rewind(length: number): Promise<void> {
    return this.#tell("rewind", whole("length", length));
  }

  /** Copies, by the names of the inputs. There are none before the first run. */
  get_state(): Promise<Record<string, Tensor>> {
    return this.#calls.exchange("session", { id: this.#id, method: "get_state" }, {});
  }

  set_state(tensors: Record<string, InputTensor>): Promise<void> {
    return this.#calls.send("session", { id: this.#id, method: "set_state" }, tensors, ignore);
  }

  /** Gives back the state's memory. Disposing of the model does that too. */
  dispose(): void {
    this.#tell("dispose").catch(ignore);
  }

  #tell(method: string, argument?: unknown): Promise<void> {
    return this.#calls.send("session", { id: this.#id, method, argument }, {}, ignore);
  }
}
