// Answers the requests of src/backends/webnn, and owns WebNN's objects for it.

import type { Block, Heap } from "./heap.js";

interface Port {
  name: string;
  descriptor: MLOperandDescriptor;
}

/** Step `n` makes operand `n`. */
type Step =
  | { input: Port }
  | { constant: Block; descriptor: MLOperandDescriptor }
  | { method: string; arguments: unknown[] };

interface BuildRequest {
  context: number;
  steps: Step[];
  outputs: (Port & { number: number })[];
}

interface RunRequest {
  graph: number;
  inputs: Block[];
  outputs: Block[];
}

export type WebnnRequest =
  | { verb: "probe" }
  | { verb: "open"; powerPreference: string }
  | ({ verb: "build" } & BuildRequest)
  | ({ verb: "run" } & RunRequest);

type Answer = { value: unknown } | { error: string } | { lost: string };

/** The tensors are in the order of the ports. */
interface BuiltGraph {
  context: MLContext;
  graph: MLGraph;
  inputs: Record<string, MLTensor>;
  outputs: Record<string, MLTensor>;
}

async function createContext(options: { powerPreference?: string }): Promise<MLContext> {
  if (navigator.ml === undefined) {
    throw "this browser has no WebNN";
  }
  try {
    return await navigator.ml.createContext(options);
  } catch (error) {
    throw `the browser refused to create a WebNN context: ${error}`;
  }
}

/** Puts operands, and the numbers that JSON lacks, in place of their stand-ins. */
function revive(argument: unknown, operands: MLOperand[]): unknown {
  if (typeof argument !== "object" || argument === null) {
    return argument;
  }
  if (Array.isArray(argument)) {
    return argument.map((element) => revive(element, operands));
  }
  if ("operand" in argument) {
    return operands[argument.operand as number];
  }
  if ("number" in argument) {
    return Number(argument.number);
  }
  return Object.fromEntries(
    Object.entries(argument).map(([key, member]) => [key, revive(member, operands)]),
  );
}

function destroy({ graph, inputs, outputs }: BuiltGraph): void {
  for (const resource of [graph, ...Object.values(inputs), ...Object.values(outputs)]) {
    resource.destroy();
  }
}

export class WebnnHost {
  readonly #contexts: MLContext[] = [];
  readonly #graphs = new Map<number, BuiltGraph>();
  /** The contexts that the browser has taken away, with its message. */
  readonly #lost = new WeakMap<MLContext, string>();
  #nextGraph = 0;

  constructor(private readonly heap: Heap) {}

  /** Never rejects: an exception must not unwind through C++. */
  async answer(request: WebnnRequest): Promise<Answer> {
    try {
      const value = (await this.#perform(request)) ?? null;
      return this.#lossFor(request) ?? { value };
    } catch (error) {
      return this.#lossFor(request) ?? { error: String(error) };
    }
  }

  release(id: number): void {
    const built = this.#graphs.get(id);
    if (built !== undefined) {
      this.#graphs.delete(id);
      destroy(built);
    }
  }

  /** A context takes its graphs and tensors with it. */
  close(): void {
    this.#graphs.clear();
    for (const context of this.#contexts.splice(0)) {
      context.destroy();
    }
  }

  #lossFor(request: WebnnRequest): Answer | undefined {
    let context: MLContext | undefined;
    if (request.verb === "build") {
      context = this.#contexts[request.context];
    } else if (request.verb === "run") {
      context = this.#graphs.get(request.graph)?.context;
    }
    const lost = context && this.#lost.get(context);
    return lost === undefined ? undefined : { lost };
  }

  async #perform(request: WebnnRequest): Promise<unknown> {
    switch (request.verb) {
      case "probe": {
        const context = await createContext({});
        const accelerated = context.accelerated ?? true;
        context.destroy();
        return { accelerated };
      }
      case "open": {
        const context = await createContext({ powerPreference: request.powerPreference });
        context.lost.then(({ message }) => this.#lost.set(context, message || "no cause is given"));
        const id = this.#contexts.push(context) - 1;
        return { id, accelerated: context.accelerated ?? true, limits: context.opSupportLimits() };
      }
      case "build":
        return this.#build(request);
      case "run":
        return this.#run(request);
    }
  }

  #replay(builder: MLGraphBuilder, steps: Step[]): MLOperand[] {
    const operands: MLOperand[] = [];
    for (const step of steps) {
      if ("input" in step) {
        operands.push(builder.input(step.input.name, step.input.descriptor));
      } else if ("constant" in step) {
        operands.push(builder.constant(step.descriptor, this.heap.view(step.constant)));
      } else {
        const given = revive(step.arguments, operands) as unknown[];
        operands.push(Reflect.apply(Reflect.get(builder, step.method), builder, given));
      }
    }
    return operands;
  }

  async #build({ context: id, steps, outputs }: BuildRequest): Promise<number> {
    const context = this.#contexts[id] as MLContext;
    const builder = new MLGraphBuilder(context);
    const operands = this.#replay(builder, steps);
    const graph = await builder.build(
      Object.fromEntries(outputs.map(({ name, number }) => [name, operands[number] as MLOperand])),
    );
    const built: BuiltGraph = { context, graph, inputs: {}, outputs: {} };
    try {
      for (const { name, descriptor } of steps.flatMap((it) => ("input" in it ? it.input : []))) {
        built.inputs[name] = await context.createTensor({ ...descriptor, writable: true });
      }
      for (const { name, descriptor } of outputs) {
        built.outputs[name] = await context.createTensor({ ...descriptor, readable: true });
      }
    } catch (error) {
      destroy(built);
      throw error;
    }
    this.#graphs.set(this.#nextGraph, built);
    return this.#nextGraph++;
  }

  async #run(request: RunRequest): Promise<void> {
    const { context, graph, inputs, outputs } = this.#graphs.get(request.graph) as BuiltGraph;
    Object.values(inputs).forEach((tensor, i) => {
      context.writeTensor(tensor, this.heap.view(request.inputs[i] as Block));
    });
    context.dispatch(graph, inputs, outputs);
    // The memory may grow during the wait, so the browser does not write to it directly.
    const results = await Promise.all(Object.values(outputs).map((it) => context.readTensor(it)));
    results.forEach((result, i) => {
      this.heap.view(request.outputs[i] as Block).set(new Uint8Array(result));
    });
  }
}
