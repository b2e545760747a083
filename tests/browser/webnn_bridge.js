// Gives the page a WebNN whose graphs webnn_server.py builds and runs with pywebnn. This side holds
// the tensors, and enforces the specification's rules for them.

/** What exists, and the calls that have been made. */
export const state = { contexts: 0, graphs: 0, tensors: 0, builds: 0, dispatches: 0 };
/** Tests change these. `failing` names a call, and `limits` replaces what is reported. */
export const settings = { accelerated: true, failing: "", limits: {}, createdWith: undefined };

const contexts = [];

/** As when the browser's GPU process dies. */
export function loseContexts(message) {
  for (const context of contexts.splice(0)) {
    context.lose(message);
  }
}

const sizes = { float32: 4, float16: 2, int32: 4, int8: 1, uint8: 1 };
const byteLength = ({ dataType, shape }) => shape.reduce((a, b) => a * b, sizes[dataType]);
const describe = ({ dataType, shape }) => `${dataType}[${shape}]`;

function demand(condition, complaint) {
  if (!condition) {
    throw new TypeError(complaint);
  }
}

function failIfAsked(call) {
  if (settings.failing === call) {
    throw new DOMException(`${call} was told to fail`, "OperationError");
  }
}

async function ask(request) {
  const keepNumbers = (_, it) =>
    typeof it === "number" && !Number.isFinite(it) ? { number: String(it) } : it;
  const body = JSON.stringify(request, keepNumbers);
  const reply = await (await fetch("/webnn", { method: "POST", body })).json();
  demand(!("error" in reply), reply.error);
  return reply.value;
}

class Resource {
  constructor(kind, context, fields) {
    Object.assign(this, { kind, context }, fields);
    state[kind]++;
    context?.resources.push(this);
  }

  destroy() {
    state[this.kind] -= this.destroyed ? 0 : 1;
    this.destroyed = true;
  }
}

class Context extends Resource {
  resources = [];
  accelerated = settings.accelerated;
  timeline = Promise.resolve();
  #loss = Promise.withResolvers();
  lost = this.#loss.promise;

  opSupportLimits() {
    return structuredClone(this.limits);
  }

  async createTensor(descriptor) {
    failIfAsked("createTensor");
    const data = new Uint8Array(byteLength(descriptor));
    return new Resource("tensors", this, { ...descriptor, data });
  }

  writeTensor(tensor, data) {
    this.#check(tensor);
    demand(tensor.writable && data.byteLength === byteLength(tensor), "writeTensor is invalid");
    const copy = data.slice();
    this.timeline = this.timeline.then(() => tensor.data.set(copy));
  }

  async readTensor(tensor) {
    this.#check(tensor);
    demand(tensor.readable, "the tensor is not readable");
    await this.timeline;
    failIfAsked("readTensor");
    return tensor.data.slice().buffer;
  }

  dispatch(graph, inputs, outputs) {
    failIfAsked("dispatch");
    this.#check(graph);
    this.#checkPorts(inputs, graph.inputs);
    this.#checkPorts(outputs, graph.outputs);
    state.dispatches++;
    this.timeline = this.timeline.then(async () => {
      const data = Object.entries(inputs).map(([name, it]) => [name, it.data.toBase64()]);
      const results = await ask({ verb: "run", graph: graph.id, inputs: Object.fromEntries(data) });
      for (const [name, tensor] of Object.entries(outputs)) {
        tensor.data = Uint8Array.fromBase64(results[name]);
      }
    });
  }

  destroy() {
    this.lose("it was destroyed");
  }

  lose(message) {
    this.#loss.resolve({ message });
    super.destroy();
    for (const resource of this.resources) {
      resource.destroy();
    }
  }

  #check(resource) {
    demand(resource.context === this && !resource.destroyed, "it is destroyed or foreign");
  }

  #checkPorts(tensors, ports) {
    demand(Object.keys(tensors).length === Object.keys(ports).length, "the ports differ");
    for (const [name, port] of Object.entries(ports)) {
      this.#check(tensors[name]);
      demand(describe(tensors[name]) === describe(port), `${name} is ${describe(port)}`);
    }
  }
}

function Builder(context) {
  if (context.destroyed) {
    throw new DOMException("the context is lost", "InvalidStateError");
  }
  const calls = [];
  const record = (method, ...given) => ({ operand: calls.push({ method, given }) - 1 });
  const own = {
    constant(descriptor, data) {
      demand(data.byteLength === byteLength(descriptor), "the constant has the wrong length");
      return record("constant", descriptor, data.toBase64());
    },
    async build(outputs) {
      failIfAsked("build");
      state.builds++;
      const graph = await ask({ verb: "build", calls, outputs, limits: context.limits });
      return new Resource("graphs", context, graph);
    },
  };
  return new Proxy(own, { get: (_, name) => own[name] ?? record.bind(null, name) });
}

const limits = await ask({ verb: "limits" });
globalThis.MLGraphBuilder = Builder;
Object.defineProperty(navigator, "ml", {
  value: {
    async createContext(options) {
      settings.createdWith = options;
      contexts.push(new Context("contexts", null, { limits: { ...limits, ...settings.limits } }));
      return contexts.at(-1);
    },
  },
});
