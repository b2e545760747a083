// The public API.

import { Engine } from "./engine.js";
import type { DeviceInfo } from "./types.js";

export {
  DeviceError,
  InputError,
  ModelError,
  OfframpError as Error,
  UnsupportedError,
} from "./errors.js";
export { load, type Model } from "./model.js";
export type { Session } from "./session.js";
export type * from "./types.js";

/** Every back end: available, or why not. */
export async function devices(): Promise<DeviceInfo[]> {
  return (await Engine.create()).call("devices", null);
}
