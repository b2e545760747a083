// One instance of the C++ engine, whose entry points are in web/binding/exports.cpp.
//
// Each model has an instance of its own, because WebAssembly memory never shrinks: dropping the
// instance is the only way to give it back.

import { DeviceError, InputError, ModelError, OfframpError, UnsupportedError } from "./errors.js";
import { Heap, type HeapExports } from "./heap.js";
import createRuntime from "./runtime.js";
import { WebnnHost, type WebnnRequest } from "./webnn.js";

export type Verb = "devices" | "load" | "run" | "session" | "explain";
type Exports = HeapExports & Record<`offramp_web_${Verb}`, (request: number) => number>;

const errorTypes = { ModelError, InputError, UnsupportedError, DeviceError, Error: OfframpError };
type Reply<T> = { value: T } | { error: { kind: keyof typeof errorTypes; message: string } };

let compiled: Promise<WebAssembly.Module> | undefined;

async function compile(): Promise<WebAssembly.Module> {
  const url = new URL("./runtime.wasm", import.meta.url);
  try {
    const response = await fetch(url);
    if (!response.ok) {
      throw `status ${response.status}`;
    }
    return response.headers.get("content-type") === "application/wasm"
      ? await WebAssembly.compileStreaming(response)
      : await WebAssembly.compile(await response.arrayBuffer());
  } catch (error) {
    compiled = undefined;
    throw new DeviceError(`${url} does not load: ${error}`);
  }
}

export class Engine {
  heap!: Heap;
  #exports!: Exports;
  #webnn!: WebnnHost;
  #crash: DeviceError | undefined;

  private constructor() {}

  static async create(): Promise<Engine> {
    compiled ??= compile();
    const module = await compiled;
    const engine = new Engine();
    await new Promise((resolve, reject) => {
      const fail = (error: unknown) => reject(new DeviceError(`no engine could start: ${error}`));
      createRuntime({
        instantiateWasm(imports, receive) {
          engine.#instantiate(module, imports).then(receive).catch(fail);
        },
        askWebnn: engine.#askImport(),
        releaseGraph: (id) => engine.#webnn.release(id),
        printErr: (line) => console.warn(line),
      }).then(resolve, fail);
    });
    return engine;
  }

  /** May wait for WebNN. Only one such call may be under way. */
  async call<T>(verb: Verb, request: unknown): Promise<T> {
    const entry = this.#entry(verb);
    const address = this.heap.storeJson(request);
    let reply: number;
    try {
      reply = await (WebAssembly.promising?.(entry) ?? entry)(address);
    } catch (error) {
      throw this.#crashed(error);
    }
    return this.#finish(address, reply);
  }

  /** For a verb that never waits; it may come in the middle of one that does. */
  callNow<T>(verb: Verb): T {
    const entry = this.#entry(verb);
    const address = this.heap.storeJson(null);
    let reply: number;
    try {
      reply = entry(address);
    } catch (error) {
      throw this.#crashed(error);
    }
    return this.#finish(address, reply);
  }

  close(): void {
    this.#webnn.close();
  }

  async #instantiate(
    module: WebAssembly.Module,
    imports: WebAssembly.Imports,
  ): Promise<WebAssembly.Instance> {
    const instance = await WebAssembly.instantiate(module, imports);
    this.#exports = instance.exports as unknown as Exports;
    this.heap = new Heap(this.#exports);
    this.#webnn = new WebnnHost(this.heap);
    return instance;
  }

  /** Emscripten's own support for suspending would make browsers without it refuse the module. */
  #askImport(): WebAssembly.ImportValue {
    const send = (reply: unknown) => {
      try {
        return this.heap.storeJson(reply);
      } catch {
        return 0;
      }
    };
    if (WebAssembly.Suspending === undefined) {
      return () => send({ error: "this browser has no JavaScript Promise Integration" });
    }
    return new WebAssembly.Suspending(async (address) =>
      send(await this.#webnn.answer(this.heap.readJson<WebnnRequest>(address))),
    );
  }

  #entry(verb: Verb): (request: number) => number {
    if (this.#crash !== undefined) {
      throw this.#crash;
    }
    return this.#exports[`offramp_web_${verb}`];
  }

  /** A trap, such as the browser's stack running out, leaves the instance's memory in doubt. */
  #crashed(error: unknown): DeviceError {
    this.#crash = new DeviceError(`the engine stopped, so load the model again: ${error}`, {
      cause: error,
    });
    return this.#crash;
  }

  #finish<T>(request: number, address: number): T {
    this.heap.free(request);
    const reply = this.heap.readJson<Reply<T>>(address);
    if ("error" in reply) {
      throw new errorTypes[reply.error.kind](reply.error.message);
    }
    return reply.value;
  }
}
