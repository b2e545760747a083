// What Offramp uses of the W3C's WebNN and of JavaScript Promise Integration. TypeScript's own
// library has neither.

interface MLOperandDescriptor {
  dataType: string;
  shape: number[];
}

type MLOperand = object;

interface MLGraph {
  destroy(): void;
}

interface MLTensor {
  destroy(): void;
}

interface MLContext {
  readonly accelerated?: boolean;
  readonly lost: Promise<{ message?: string }>;
  opSupportLimits(): object;
  createTensor(
    descriptor: MLOperandDescriptor & { readable?: boolean; writable?: boolean },
  ): Promise<MLTensor>;
  writeTensor(tensor: MLTensor, data: Uint8Array): void;
  readTensor(tensor: MLTensor): Promise<ArrayBuffer>;
  dispatch(
    graph: MLGraph,
    inputs: Record<string, MLTensor>,
    outputs: Record<string, MLTensor>,
  ): void;
  destroy(): void;
}

declare class MLGraphBuilder {
  constructor(context: MLContext);
  input(name: string, descriptor: MLOperandDescriptor): MLOperand;
  constant(descriptor: MLOperandDescriptor, data: Uint8Array): MLOperand;
  build(outputs: Record<string, MLOperand>): Promise<MLGraph>;
}

interface Navigator {
  readonly ml?: { createContext(options: { powerPreference?: string }): Promise<MLContext> };
}

declare namespace WebAssembly {
  const Suspending: (new (callee: (address: number) => Promise<number>) => ImportValue) | undefined;
  const promising:
    | ((callee: (address: number) => number) => (address: number) => Promise<number>)
    | undefined;
}
