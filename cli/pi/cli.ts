// Runs the `xfer` command. No shell is involved, and documents travel on standard input.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { PROGRAM } from "./program.ts";

const UNREACHABLE = 4;

/** The part of `xfer.v1.Envelope` that the extension reads. */
export interface Envelope {
  text: string;
  handoff: { id: string };
}

/** A failure that is worth trying again. */
export class Unreachable extends Error {}

/** `xfer` takes its default name from `cwd`, so that is always where pi started. */
function start(cwd: string, args: string[], signal?: AbortSignal) {
  const child = spawn(PROGRAM, args, { cwd, signal });
  const failure = new Promise<Error | undefined>((resolve) => {
    let remark = "";
    createInterface({ input: child.stderr }).on("line", (line) => {
      remark = line;
    });
    child.on("error", resolve);
    child.on("close", (code, killedBy) => {
      const Failure = code === UNREACHABLE ? Unreachable : Error;
      resolve(code === 0 ? undefined : new Failure(killedBy ? `xfer got ${killedBy}` : remark));
    });
  });
  // If xfer exits before it has read its input, its exit code says why.
  child.stdin.on("error", () => {});
  return { child, failure };
}

/** Returns what the command printed, or throws its last remark. */
export async function run(cwd: string, args: string[], input = ""): Promise<string> {
  const { child, failure } = start(cwd, args);
  child.stdin.end(input);
  const [output, error] = await Promise.all([text(child.stdout), failure]);
  if (error) throw error;
  return output;
}

/** Yields envelopes, unacked, until `signal` aborts. `xfer listen` reconnects by itself. */
export async function* listen(cwd: string, takeOver: boolean, signal: AbortSignal) {
  const args = ["listen", "--json", "--no-ack", ...(takeOver ? ["--take-over"] : [])];
  const { child, failure } = start(cwd, args, signal);
  try {
    for await (const line of createInterface({ input: child.stdout })) {
      yield JSON.parse(line) as Envelope;
    }
    throw (await failure) ?? new Error("xfer listen was stopped");
  } finally {
    child.kill();
  }
}
