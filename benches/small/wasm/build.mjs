// Builds the modules in this folder.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const TARGET = "wasm32-unknown-unknown";
export const PAGE = 64 << 10;

/** The bytes of a module, built with these Cargo features, this profile and these flags. */
export function build(features, profile, { module = "allocator", rustflags = "" } = {}) {
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  const options = ["--example", module, "--target", TARGET, "--profile", profile, "--features", features];
  const messages = execFileSync("cargo", ["build", "-q", "--message-format=json-render-diagnostics", ...options], {
    cwd,
    env: { ...process.env, RUSTFLAGS: rustflags },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const files = `${messages}`.trim().split("\n").flatMap((line) => JSON.parse(line).filenames ?? []);
  return readFileSync(files.find((file) => file.endsWith(".wasm")));
}

/** The exports of a new instance, which has a linear memory of its own. */
export const instantiate = (module) => new WebAssembly.Instance(module).exports;
